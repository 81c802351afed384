openapi: 3.0.3
info:
  title: The shinedm bridge
  version: "1"
  description: >-
    Sends and receives one account's encrypted messages over plain HTTP.
    Later versions may add fields and kinds of event.
servers:
  - url: http://127.0.0.1:7080
security:
  - token: []
paths:
  /send:
    post:
      operationId: send
      summary: Send a message to the users that the body names
      parameters: [$ref: "#/components/parameters/idempotencyKey", $ref: "#/components/parameters/original"]
      requestBody: {$ref: "#/components/requestBodies/Message"}
      responses: &sent
        "200": {$ref: "#/components/responses/Results"}
        "202": {$ref: "#/components/responses/Results"}
        "207": {$ref: "#/components/responses/Results"}
        4XX:
          description: The request was refused, or every message failed in the same way.
          content:
            application/json:
              schema:
                oneOf: [$ref: "#/components/schemas/Error", $ref: "#/components/schemas/Results"]
        5XX: {$ref: "#/components/responses/Error"}
  /send/{to}:
    post:
      operationId: sendTo
      summary: Send a message
      parameters: [$ref: "#/components/parameters/to", $ref: "#/components/parameters/idempotencyKey", $ref: "#/components/parameters/original"]
      requestBody: {$ref: "#/components/requestBodies/Message"}
      responses: *sent
  /alertmanager/{to}:
    post:
      operationId: sendAlerts
      summary: Send a notification of Prometheus Alertmanager as one message
      parameters: [$ref: "#/components/parameters/to", $ref: "#/components/parameters/idempotencyKey"]
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [alerts], properties: {alerts: {type: array, items: {type: object}}}}
      responses: *sent
  /tickets/{ticket}:
    parameters:
      - {name: ticket, in: path, required: true, schema: {type: string}}
    get:
      operationId: showTicket
      summary: Show what has become of a message
      responses: &ticket
        "200":
          description: The result as it is now.
          content: {application/json: {schema: {$ref: "#/components/schemas/Result"}}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: withdraw
      summary: Take a message out of the outbox
      responses: *ticket
  /events:
    get:
      operationId: pollEvents
      summary: Wait for events
      parameters:
        - name: after
          in: query
          description: The last answer's next. It confirms that answer's events, which otherwise come again.
          schema: {type: integer, minimum: 0}
        - name: wait
          in: query
          description: How many seconds to wait for the first event.
          schema: {type: integer, minimum: 0, maximum: 300, default: 30}
        - $ref: "#/components/parameters/limit"
      responses:
        "200":
          description: The next events, oldest first. There are none if the time ran out.
          content:
            application/json:
              schema:
                type: object
                required: [events, next]
                properties:
                  events: {type: array, items: {$ref: "#/components/schemas/Event"}}
                  next: {type: integer}
        default: {$ref: "#/components/responses/Error"}
  /chats:
    get:
      operationId: listChats
      summary: List the conversations, the most recent first
      responses:
        "200":
          description: The conversations.
          content:
            application/json:
              schema:
                type: object
                required: [chats]
                properties:
                  chats: {type: array, items: {$ref: "#/components/schemas/Chat"}}
        default: {$ref: "#/components/responses/Error"}
  /chats/{peer}/messages:
    get:
      operationId: showHistory
      summary: Show a page of a conversation, by default its end
      parameters:
        - {name: peer, in: path, required: true, schema: {type: string}}
        - {name: before, in: query, description: The page ends before this message., schema: {type: string}}
        - {name: after, in: query, description: The page starts after this message., schema: {type: string}}
        - $ref: "#/components/parameters/limit"
      responses:
        "200":
          description: The messages, oldest first.
          content:
            application/json:
              schema:
                type: object
                required: [messages]
                properties:
                  messages: {type: array, items: {$ref: "#/components/schemas/Message"}}
        default: {$ref: "#/components/responses/Error"}
  /chats/{peer}/timer:
    parameters:
      - {name: peer, in: path, required: true, schema: {type: string}}
    get:
      operationId: showTimer
      summary: Show how long a conversation's new messages last
      responses: &timer
        "200":
          description: The timer as it is now.
          content: {application/json: {schema: {$ref: "#/components/schemas/Timer"}}}
        default: {$ref: "#/components/responses/Error"}
    put:
      operationId: setTimer
      summary: Make a conversation's new messages disappear, for both people
      parameters:
        - name: seconds
          in: query
          required: true
          description: From 5 seconds to 365 days, or 0 to turn the timer off.
          schema: {type: integer, minimum: 0, maximum: 31536000}
      responses: *timer
  /messages/{id}:
    parameters: [$ref: "#/components/parameters/id"]
    get:
      operationId: showMessage
      summary: Show a message
      responses: &message
        "200":
          description: The message as it is now.
          content: {application/json: {schema: {$ref: "#/components/schemas/Message"}}}
        default: {$ref: "#/components/responses/Error"}
    patch:
      operationId: edit
      summary: Replace the text of one of the account's own messages
      requestBody: {$ref: "#/components/requestBodies/Text"}
      responses: *message
    delete:
      operationId: delete
      summary: Delete a message for both people
      responses: &done
        "204": {description: Done.}
        default: {$ref: "#/components/responses/Error"}
  /messages/{id}/read:
    parameters: [$ref: "#/components/parameters/id"]
    post:
      operationId: markRead
      summary: Mark a conversation as read, up to and including this message
      responses: *done
  /messages/{id}/reaction:
    parameters: [$ref: "#/components/parameters/id"]
    put:
      operationId: react
      summary: Put an emoji on a message, in place of the account's earlier one
      requestBody: {$ref: "#/components/requestBodies/Text"}
      responses: *done
    delete:
      operationId: takeBackReaction
      summary: Take the account's emoji off a message
      responses: *done
  /files/{id}/{index}:
    get:
      operationId: download
      summary: Fetch one of a message's files, decrypted
      parameters:
        - $ref: "#/components/parameters/id"
        - {name: index, in: path, required: true, description: It counts from 0., schema: {type: integer}}
      responses:
        "200":
          description: The file.
          content: {application/octet-stream: {schema: {type: string, format: binary}}}
        default: {$ref: "#/components/responses/Error"}
  /contacts/{login}/trust:
    post:
      operationId: trust
      summary: Trust a user's key, if it has the fingerprint that is the body's text
      parameters:
        - {name: login, in: path, required: true, schema: {type: string}}
      requestBody: {$ref: "#/components/requestBodies/Text"}
      responses:
        "200":
          description: The key counts from now on.
          content:
            application/json:
              schema:
                type: object
                required: [trusted, earlier]
                properties:
                  trusted: {type: string}
                  earlier: {type: boolean, description: It is a key that the user had before. The present one may still be held.}
        default: {$ref: "#/components/responses/Error"}
  /status:
    get:
      operationId: showStatus
      summary: Show what waits and what has failed
      responses:
        "200":
          description: The bridge's state.
          content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}
        default: {$ref: "#/components/responses/Error"}
  /openapi.yaml:
    get:
      operationId: describe
      summary: Fetch this description
      responses:
        "200":
          description: This file.
          content: {application/yaml: {schema: {type: object}}}
        default: {$ref: "#/components/responses/Error"}
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  parameters:
    to: {name: to, in: path, required: true, description: "Logins or addresses, joined by commas.", schema: {type: string}}
    id: {name: id, in: path, required: true, description: A message's id or baseKey., schema: {type: string}}
    limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 500, default: 100}}
    original: {name: original, in: query, description: "Send pictures as they are, with their place, time and device.", schema: {type: boolean, default: false}}
    idempotencyKey:
      name: Idempotency-Key
      in: header
      description: A repeat with the same key within 7 days sends nothing, and gives the same results.
      schema: {type: string}
  requestBodies:
    Message:
      required: true
      content:
        text/plain: {schema: {type: string}}
        application/json:
          schema:
            type: object
            properties:
              to:
                oneOf: [{type: string}, {type: array, items: {type: string}}]
              text: {type: string}
              title: {type: string, description: It becomes the text's first line.}
              replyTo: {type: string}
              files:
                type: array
                maxItems: 12
                items: {type: object, properties: {name: {type: string}, data: {type: string, format: byte}}}
        application/x-www-form-urlencoded:
          schema:
            type: object
            required: [text]
            properties: {to: {type: string}, text: {type: string}, title: {type: string}, replyTo: {type: string}}
        multipart/form-data:
          schema:
            type: object
            properties:
              to: {type: string}
              text: {type: string}
              title: {type: string}
              replyTo: {type: string}
              file: {type: array, maxItems: 12, items: {type: string, format: binary}}
    Text:
      required: true
      content:
        text/plain: {schema: {type: string}}
        application/json:
          schema: {type: object, required: [text], properties: {text: {type: string}}}
  responses:
    Error:
      description: The request was refused, or has failed. After a 503 it may be repeated.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    Results:
      description: 200 if all are sent, 202 if some are queued and none has failed, and 207 if they differ otherwise.
      content: {application/json: {schema: {$ref: "#/components/schemas/Results"}}}
  schemas:
    Error:
      type: object
      required: [error]
      properties: {error: {type: string}}
    Results:
      type: object
      required: [results]
      properties:
        results: {type: array, items: {$ref: "#/components/schemas/Result"}}
    Result:
      type: object
      required: [to, status, ticket]
      properties:
        to: {type: string}
        status: {type: string, enum: [sent, queued, failed]}
        id: {type: string}
        baseKey: {type: string}
        ticket: {type: string}
        error: {type: string, description: "Why it has failed, or why it is still queued."}
        undelivered: {$ref: "#/components/schemas/Undelivered"}
    Undelivered:
      type: object
      description: The recipient's server did not take a message that the account's own had accepted.
      required: [server, code, cause]
      properties: {server: {type: string}, code: {type: string}, cause: {type: string}}
    Reaction:
      type: object
      required: [from, emoji]
      properties: {from: {type: string}, emoji: {type: string}}
    Message:
      type: object
      required: [id, baseKey, from, to, outgoing, time, read, text]
      properties: &messageFields
        id: {type: string}
        baseKey: {type: string}
        from: {type: string}
        to: {type: string}
        outgoing: {type: boolean}
        time: {type: string, format: date-time}
        editedAt: {type: string, format: date-time}
        expiresAt: {type: string, format: date-time, description: When the message disappears.}
        read: {type: boolean}
        text: {type: string}
        files:
          type: array
          items:
            type: object
            required: [name, kind, size]
            properties:
              name: {type: string}
              kind: {type: string}
              size: {type: integer}
              width: {type: integer, description: "A picture's, as its sender gives it."}
              height: {type: integer}
              durationMs: {type: integer, description: "A recording's, as its sender gives it."}
        replyTo: {type: string}
        reactions: {type: array, items: {$ref: "#/components/schemas/Reaction"}}
        undelivered: {$ref: "#/components/schemas/Undelivered"}
        error: {type: string, description: Why the message cannot be read.}
    Event:
      type: object
      description: An event about a message has that message's fields too. The webhook is posted the same object.
      required: [event]
      properties:
        event:
          type: string
          description: message, edited, deleted, expired, read, reaction, undelivered, cleared, timer, key-changed or account-changed
        peer: {type: string}
        reaction: {$ref: "#/components/schemas/Reaction"}
        keyChange: {$ref: "#/components/schemas/KeyChange"}
        timer: {$ref: "#/components/schemas/Timer"}
        <<: *messageFields
    Timer:
      type: object
      required: [seconds, waiting]
      properties:
        seconds: {type: number, description: It is 0 if the timer is off.}
        by: {type: string}
        setAt: {type: string, format: date-time}
        waiting: {type: boolean, description: Nothing disappears until the other person's client has answered.}
    KeyChange:
      type: object
      required: [login, old, new, followed]
      properties:
        login: {type: string}
        old: {type: string, description: The fingerprint of the key before.}
        new: {type: string, description: The fingerprint of the key that the server gives now.}
        followed: {type: boolean, description: "The new key is in use. Otherwise it is held until it is trusted."}
        earlier: {type: boolean, description: The key in doubt is the old one.}
        time: {type: string, format: date-time}
    Chat:
      type: object
      required: [peer, unread]
      properties:
        peer: {type: string}
        unread: {type: integer}
        last: {$ref: "#/components/schemas/Message"}
        clearedAt: {type: string, format: date-time}
        timer: {$ref: "#/components/schemas/Timer"}
        nickname: {type: string}
    Unsent:
      type: object
      required: [id, peer, kind]
      properties:
        id: {type: string}
        peer: {type: string}
        kind: {type: string, enum: [message, queued, deletion, clear]}
        undelivered: {$ref: "#/components/schemas/Undelivered"}
    LeftBehind:
      type: object
      required: [id, server, code, cause, deletion]
      properties:
        id: {type: string}
        server: {type: string}
        code: {type: string}
        cause: {type: string}
        deletion: {type: boolean}
        textKept: {type: boolean, description: The server has the message without its files.}
    Unfinished:
      type: object
      description: What the account's servers still lack, after a move or a restored backup.
      required: [done, blocks, facts, held, waiting, left, former]
      properties:
        done: {type: boolean}
        blocks: {type: integer, description: Messages and deletions that are still to be carried.}
        facts: {type: integer, description: Changes to the block list and the devices that are still to be made.}
        held: {type: integer, description: What waits at a former server for a key to be trusted.}
        waiting: {type: array, items: {$ref: "#/components/schemas/LeftBehind"}}
        left: {type: array, description: What can never be carried., items: {$ref: "#/components/schemas/LeftBehind"}}
        former: {type: array, description: Servers that were left and are still to be asked., items: {type: string}}
    Status:
      type: object
      required: [connected, queued, troubled, held, unsent, unfinished, setAside]
      properties:
        connected: {type: boolean, description: The bridge has caught up with a server and is receiving.}
        queued: {type: integer, description: The length of the outbox.}
        troubled:
          type: array
          description: The first message of each queue that is held up, and the last 1,000 that were given up.
          items: {$ref: "#/components/schemas/Result"}
        held:
          type: array
          description: The keys that wait to be trusted.
          items: {$ref: "#/components/schemas/KeyChange"}
        unsent:
          type: array
          description: Up to 1,000 things that have not reached the other person, and that only "shinedm unsent" sends again.
          items: {$ref: "#/components/schemas/Unsent"}
        unfinished: {$ref: "#/components/schemas/Unfinished"}
        webhook:
          type: object
          description: It is there only while the webhook keeps failing, and so later events wait.
          required: [failingSince, tries, error]
          properties:
            failingSince: {type: string, format: date-time}
            tries: {type: integer}
            error: {type: string}
        setAside:
          type: array
          description: The last 1,000 events that the webhook refused.
          items:
            type: object
            required: [event, peer, id, status, time]
            properties:
              event: {type: string}
              peer: {type: string}
              id: {type: string}
              status: {type: integer}
              time: {type: string, format: date-time}
