AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: shinedm, a federated server for SHiNE's end-to-end encrypted direct messages

Parameters:
  Registration:
    Description: Whether anyone may register. auto is closed, but open on the local stack unless a directory is only read.
    Type: String
    Default: auto
    AllowedValues: [auto, open, closed]
  Serve:
    Description: own-users refuses messages unless one of the two users lists this server.
    Type: String
    Default: all
    AllowedValues: [all, own-users]
  Directory:
    Description: Another shinedm server that is asked about users who are unknown here.
    Type: String
    Default: ""
  SolanaRpc:
    Description: The Solana JSON-RPC endpoint that users are read from. Needs SolanaProgram.
    Type: String
    Default: ""
    NoEcho: true # providers put their API key in the URL
    AllowedPattern: "(https?://.+)?"
    ConstraintDescription: must be empty or an http(s) URL
  SolanaProgram:
    Description: The id of the Solana program that owns the users' records.
    Type: String
    Default: ""
    AllowedPattern: "([1-9A-HJ-NP-Za-km-z]{32,44})?"
    ConstraintDescription: must be empty or a base58 address
  SolanaPayer:
    Description: The name or ARN of a secret in Secrets Manager that holds a Solana keypair file. With it, registrations and changes are written on chain.
    Type: String
    Default: ""
    AllowedPattern: "[A-Za-z0-9/_+=.@:-]*"
    ConstraintDescription: must be a secret's name or ARN, and never the keypair itself
  SolanaBudget:
    Description: The transactions a day that SolanaPayer pays for.
    Type: String
    Default: "500"
    AllowedPattern: "[1-9][0-9]{0,4}"
    ConstraintDescription: must be a whole number above 0
  RateLimit:
    Description: Messages a second for one signer, on each function instance. 0 turns all of shinedm's own rate limits off.
    Type: String # a Number may be a fraction
    Default: "20"
    AllowedPattern: "[0-9]{1,5}"
    ConstraintDescription: must be a whole number
  ThrottleRate:
    Description: Requests a second that API Gateway lets through on each route, from all callers together.
    Type: Number
    Default: 200
    MinValue: 1
  ThrottleBurst:
    Description: The burst that goes with ThrottleRate.
    Type: Number
    Default: 1000
    MinValue: 1
  MaxFileSize:
    Description: The largest attachment, up to 5GiB.
    Type: String
    Default: "104857616" # 100 MiB, and the 16 bytes that encryption adds
    AllowedPattern: "[0-9]{1,18}|[0-9]{1,6}([.][0-9]+)? ?[kKmMgGtT][iI]?[bB]?"
    ConstraintDescription: must be a size such as 5000000 or 20MiB
  Quota:
    Description: The bytes that one signer may store. 0 is no quota.
    Type: String
    Default: "0"
    AllowedPattern: "[0-9]{1,18}|[0-9]{1,6}([.][0-9]+)? ?[kKmMgGtT][iI]?[bB]?"
    ConstraintDescription: must be a size such as 5000000 or 20MiB
  HostQuota:
    Description: The bytes that all the users of one foreign host may store. 0 is no quota.
    Type: String
    Default: "10737418240"
    AllowedPattern: "[0-9]{1,18}|[0-9]{1,6}([.][0-9]+)? ?[kKmMgGtT][iI]?[bB]?"
    ConstraintDescription: must be a size such as 5000000 or 20MiB
  AnonymousUploads:
    Description: The bytes a day that may be uploaded with no warrant. With 0, every upload needs one.
    Type: String
    Default: "10737418240"
    AllowedPattern: "[0-9]{1,18}|[0-9]{1,6}([.][0-9]+)? ?[kKmMgGtT][iI]?[bB]?"
    ConstraintDescription: must be a size such as 5000000 or 20MiB
  RetentionDays:
    Description: How long messages are kept on this server. 0 is for ever.
    Type: String
    Default: "0"
    AllowedPattern: "[0-9]{1,5}|[0-9]{1,4} ?(h|hours?|d|days?|w|weeks?)|[0-9]{1,2} ?(mo|months?|y|years?)"
    ConstraintDescription: must be a number of days, or an age such as 12h, 2w, 6mo or 1y
  CollectAfterDays:
    Description: How long a file that no message lists is kept. 0 is until "shinedm admin gc".
    Type: String
    Default: "0"
    AllowedPattern: "[0-9]{1,5}|[0-9]{1,4} ?(h|hours?|d|days?|w|weeks?)|[0-9]{1,2} ?(mo|months?|y|years?)"
    ConstraintDescription: must be a number of days, or an age such as 12h, 2w, 6mo or 1y
  FederateWith:
    Description: The hosts whose users can be written to by address, with commas between them. * is any host, and !host excludes one.
    Type: String
    Default: ""
  AddressHost:
    Description: The host in this server's users' addresses. By default that of Directory, or else this server's. It cannot change once it has been used.
    Type: String
    Default: ""
  OutboundProxy:
    Description: An HTTP proxy through which peers and push services are reached.
    Type: String
    Default: ""
    NoEcho: true # it may hold a password
  AllowPrivatePeers:
    Description: Lets peers and push services be on private addresses or plain HTTP. For tests only.
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
  Push:
    Description: Whether to send Web Push. Its key is a secret in Secrets Manager.
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
  DomainName:
    Description: Your own host name for the server, such as chat.example.org. Needs CertificateArn.
    Type: String
    Default: ""
    AllowedPattern: "[a-z0-9.-]*"
    ConstraintDescription: must be a host name in lower case, with no scheme
  CertificateArn:
    Description: An ACM certificate for DomainName. CloudFront takes them from us-east-1 only.
    Type: String
    Default: ""
    AllowedPattern: "(arn:[a-z-]+:acm:us-east-1:.+)?"
    ConstraintDescription: must be the ARN of a certificate in us-east-1
  PublicUrl:
    Description: The WebSocket URL that clients dial, if something of your own stands in front of the stack.
    Type: String
    Default: ""
  LogRetentionDays:
    Description: How long logs are kept.
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 7, 14, 30, 90, 180, 365]
  AlarmEmail:
    Description: Where alarms are mailed.
    Type: String
    Default: ""
  CreateDashboard:
    Description: Whether to make a CloudWatch dashboard. An account's first three are free.
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]

Rules:
  DomainHasCertificate:
    RuleCondition: !Not [!Equals [!Ref DomainName, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref CertificateArn, ""]]
        AssertDescription: DomainName needs CertificateArn.
  SolanaIsTheOnlyDirectory:
    RuleCondition: !Not [!Equals [!Ref SolanaRpc, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref SolanaProgram, ""]]
        AssertDescription: SolanaRpc needs SolanaProgram.
      - Assert: !Equals [!Ref Directory, ""]
        AssertDescription: Set Directory or SolanaRpc, not both.
  PayerHasAChain:
    RuleCondition: !Not [!Equals [!Ref SolanaPayer, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref SolanaRpc, ""]]
        AssertDescription: SolanaPayer needs SolanaRpc and SolanaProgram.

Conditions:
  HasDomain: !Not [!Equals [!Ref DomainName, ""]]
  HasCertificate: !Not [!Equals [!Ref CertificateArn, ""]]
  HasPublicUrl: !Not [!Equals [!Ref PublicUrl, ""]]
  HasAlarmEmail: !Not [!Equals [!Ref AlarmEmail, ""]]
  HasPush: !Equals [!Ref Push, "true"]
  HasPayer: !Not [!Equals [!Ref SolanaPayer, ""]]
  HasDashboard: !Equals [!Ref CreateDashboard, "true"]

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [arm64]
    MemorySize: 256
    Timeout: 29 # API Gateway waits no longer
    LoggingConfig:
      LogGroup: !Ref Logs
      LogFormat: JSON
      # Leaves out the two lines that Lambda logs for every invocation that succeeds.
      SystemLogLevel: WARN
    Environment:
      Variables:
        SHINEDM_STACK: !Ref AWS::StackName
        SHINEDM_TABLE: !Ref Table
        SHINEDM_BUCKET: !Ref Files
        SHINEDM_FEDERATE_QUEUE: !Ref FederateQueue
        SHINEDM_DELIVER_QUEUE: !Ref DeliverQueue
        SHINEDM_SOCKETS_ENDPOINT: !Sub https://${WebSocketApi}.execute-api.${AWS::Region}.${AWS::URLSuffix}/ws
        SHINEDM_PUBLIC_URL: !If
          - HasPublicUrl
          - !Ref PublicUrl
          - !If [HasDomain, !Sub "wss://${DomainName}/ws", !Sub "wss://${Edge.DomainName}/ws"]
        # Edge sends this with each request, which shows that the client's address in it is CloudFront's word.
        SHINEDM_EDGE_TOKEN: !Ref AWS::StackId
        SHINEDM_REGISTRATION: !Ref Registration
        SHINEDM_SERVE: !Ref Serve
        SHINEDM_RATE_LIMIT: !Ref RateLimit
        SHINEDM_MAX_FILE_SIZE: !Ref MaxFileSize
        SHINEDM_ALLOW_PRIVATE_PEERS: !Ref AllowPrivatePeers
        SHINEDM_DIRECTORY: !Ref Directory
        SHINEDM_SOLANA_PROGRAM: !Ref SolanaProgram
        SHINEDM_SOLANA_BUDGET: !Ref SolanaBudget
        SHINEDM_QUOTA: !Ref Quota
        SHINEDM_HOST_QUOTA: !Ref HostQuota
        SHINEDM_ANONYMOUS_UPLOADS: !Ref AnonymousUploads
        SHINEDM_RETENTION_DAYS: !Ref RetentionDays
        SHINEDM_COLLECT_AFTER_DAYS: !Ref CollectAfterDays
        SHINEDM_FEDERATE_WITH: !Ref FederateWith
        SHINEDM_ADDRESS_HOST: !Ref AddressHost

Resources:
  # ---- Data. It outlives the stack.

  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      StreamSpecification:
        StreamViewType: NEW_IMAGE
      TimeToLiveSpecification:
        AttributeName: expires
        Enabled: true
      PointInTimeRecoverySpecification:
        PointInTimeRecoveryEnabled: true

  Files:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      LifecycleConfiguration:
        Rules:
          # A file that nobody fetches gets cheaper after 30 and 90 days, and is as quick to fetch as before.
          # For a smaller one the fee for watching it would eat the saving.
          - Status: Enabled
            ObjectSizeGreaterThan: "262144"
            Transitions: [{StorageClass: INTELLIGENT_TIERING, TransitionInDays: 0}]
      CorsConfiguration:
        CorsRules:
          # A browser that follows the redirect from /f/ sends "Origin: null", which only * matches.
          - AllowedOrigins: ["*"]
            AllowedMethods: [GET, HEAD, PUT]
            AllowedHeaders: ["*"]
            ExposedHeaders: [Accept-Ranges, Content-Range]
            MaxAge: 7200

  FilesPolicy:
    Type: AWS::S3::BucketPolicy
    Properties:
      Bucket: !Ref Files
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt Files.Arn, !Sub "${Files.Arn}/*"]
            Condition:
              Bool: {aws:SecureTransport: "false"}

  PushSecret:
    Type: AWS::SecretsManager::Secret
    Condition: HasPush
    Properties:
      Description: The seed of shinedm's Web Push key. If it changes, every device has to subscribe again.
      GenerateSecretString:
        PasswordLength: 64
        ExcludePunctuation: true

  # ---- Queues. Their messages only wake a worker: the work itself is in Table.

  FederateQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      VisibilityTimeout: 360 # above its function's Timeout
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt DeadLetters.Arn
        maxReceiveCount: 5

  DeliverQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      VisibilityTimeout: 90 # above its function's Timeout
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt DeadLetters.Arn
        maxReceiveCount: 5

  DeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  # ---- Functions, each followed by its role. A transaction needs the permission of every action in it.

  ConnectFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: go1.x}
    Properties:
      Description: Records a new WebSocket connection
      CodeUri: functions/connect
      Role: !GetAtt ConnectRole.Arn

  ConnectRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: connect
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action:
                  - dynamodb:GetItem
                  - dynamodb:PutItem
                Resource: !GetAtt Table.Arn

  DisconnectFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: go1.x}
    Properties:
      Description: Forgets a WebSocket connection
      CodeUri: functions/disconnect
      Role: !GetAtt DisconnectRole.Arn

  DisconnectRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: disconnect
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action:
                  - dynamodb:DeleteItem
                  - dynamodb:GetItem
                  - dynamodb:UpdateItem
                Resource: !GetAtt Table.Arn

  WsFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: go1.x}
    Properties:
      Description: Answers requests that come over a WebSocket
      CodeUri: functions/ws
      Role: !GetAtt WsRole.Arn
      Environment:
        Variables:
          SHINEDM_SOLANA_RPC: !Ref SolanaRpc
          SHINEDM_SOLANA_KEYPAIR: !If [HasPayer, !Sub "{{resolve:secretsmanager:${SolanaPayer}}}", ""]
          SHINEDM_OUTBOUND_PROXY: !Ref OutboundProxy
          SHINEDM_PUSH_SECRET: !If [HasPush, !Sub "{{resolve:secretsmanager:${PushSecret}}}", ""]

  WsRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: ws
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action:
                  - dynamodb:BatchGetItem
                  - dynamodb:ConditionCheckItem
                  - dynamodb:DeleteItem
                  - dynamodb:GetItem
                  - dynamodb:PutItem
                  - dynamodb:Query
                  - dynamodb:UpdateItem
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action:
                  - s3:GetObject
                  - s3:PutObject # RestoreHistory presigns uploads
                Resource: !Sub ${Files.Arn}/*
              - Effect: Allow
                Action: s3:ListBucket # without it, a missing file is 403 and not 404
                Resource: !GetAtt Files.Arn
              - Effect: Allow
                Action: execute-api:ManageConnections
                Resource: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${WebSocketApi}/ws/*/@connections/*
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt DeliverQueue.Arn

  RpcFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: go1.x}
    Properties:
      Description: Answers POST /rpc and GET /healthz
      CodeUri: functions/rpc
      Role: !GetAtt RpcRole.Arn
      Environment:
        Variables:
          SHINEDM_SOLANA_RPC: !Ref SolanaRpc
          SHINEDM_SOLANA_KEYPAIR: !If [HasPayer, !Sub "{{resolve:secretsmanager:${SolanaPayer}}}", ""]
          SHINEDM_OUTBOUND_PROXY: !Ref OutboundProxy
          SHINEDM_PUSH_SECRET: !If [HasPush, !Sub "{{resolve:secretsmanager:${PushSecret}}}", ""]

  RpcRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: rpc
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action:
                  - dynamodb:BatchGetItem
                  - dynamodb:ConditionCheckItem
                  - dynamodb:DeleteItem
                  - dynamodb:GetItem
                  - dynamodb:PutItem
                  - dynamodb:Query
                  - dynamodb:UpdateItem
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: s3:GetObject
                Resource: !Sub ${Files.Arn}/*
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt Files.Arn
              - Effect: Allow
                Action: execute-api:ManageConnections
                Resource: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${WebSocketApi}/ws/*/@connections/*

  BlobUploadFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: go1.x}
    Properties:
      Description: Takes small attachments, and presigns the upload of any
      CodeUri: functions/blob-upload
      Role: !GetAtt BlobUploadRole.Arn
      Environment:
        Variables:
          SHINEDM_SOLANA_RPC: !Ref SolanaRpc
          SHINEDM_OUTBOUND_PROXY: !Ref OutboundProxy

  BlobUploadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: blob-upload
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action:
                  - dynamodb:BatchGetItem
                  - dynamodb:DeleteItem
                  - dynamodb:GetItem
                  - dynamodb:PutItem
                  - dynamodb:UpdateItem
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action:
                  - s3:GetObject
                  - s3:PutObject
                Resource: !Sub ${Files.Arn}/*
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt Files.Arn

  BlobGetFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: go1.x}
    Properties:
      Description: Redirects to an attachment
      CodeUri: functions/blob-get
      Role: !GetAtt BlobGetRole.Arn

  BlobGetRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: blob-get
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: s3:GetObject
                Resource: !Sub ${Files.Arn}/*
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt Files.Arn

  DispatchFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: go1.x}
    Properties:
      Description: Wakes the lanes that have work
      CodeUri: functions/dispatch
      Role: !GetAtt DispatchRole.Arn
      Timeout: 120
      Events:
        NewJobs:
          Type: DynamoDB
          Properties:
            Stream: !GetAtt Table.StreamArn
            StartingPosition: TRIM_HORIZON
            BatchSize: 100
            BisectBatchOnFunctionError: true
            MaximumRetryAttempts: 5
            DestinationConfig:
              OnFailure:
                Destination: !GetAtt DeadLetters.Arn
            FilterCriteria:
              Filters:
                # Only a job that has not been tried yet has this attribute.
                - Pattern: '{"eventName": ["INSERT"], "dynamodb": {"NewImage": {"wake": {"S": [{"exists": true}]}}}}'
        Sweep:
          Type: Schedule
          Properties:
            Schedule: rate(5 minutes)

  DispatchRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: dispatch
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action:
                  - dynamodb:ConditionCheckItem # for migrations
                  - dynamodb:GetItem
                  - dynamodb:PutItem
                  - dynamodb:Query
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action:
                  - dynamodb:DescribeStream
                  - dynamodb:GetRecords
                  - dynamodb:GetShardIterator
                Resource: !GetAtt Table.StreamArn
              - Effect: Allow
                Action: dynamodb:ListStreams # it cannot be limited to a resource
                Resource: "*"
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: [!GetAtt FederateQueue.Arn, !GetAtt DeliverQueue.Arn, !GetAtt DeadLetters.Arn]

  FederateFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: go1.x}
    Properties:
      Description: Forwards to other servers
      CodeUri: functions/federate
      Role: !GetAtt FederateRole.Arn
      Environment:
        Variables:
          SHINEDM_OUTBOUND_PROXY: !Ref OutboundProxy
      Timeout: 300
      # It sends itself its timers, and Lambda would cut such a chain at the 16th.
      RecursiveLoop: Allow
      Events:
        Queue:
          Type: SQS
          Properties:
            Queue: !GetAtt FederateQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]

  FederateRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: federate
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: execute-api:ManageConnections # to tell a signer of a failure
                Resource: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${WebSocketApi}/ws/*/@connections/*
              - Effect: Allow
                Action:
                  - dynamodb:BatchGetItem
                  - dynamodb:DeleteItem
                  - dynamodb:GetItem
                  - dynamodb:PutItem
                  - dynamodb:Query
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: s3:GetObject
                Resource: !Sub ${Files.Arn}/*
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt Files.Arn
              - Effect: Allow
                Action:
                  - sqs:DeleteMessage
                  - sqs:GetQueueAttributes
                  - sqs:ReceiveMessage
                  - sqs:SendMessage
                Resource: !GetAtt FederateQueue.Arn

  DeliverFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: go1.x}
    Properties:
      Description: Sends long backlogs and Web Push, erases conversations, and follows up account changes
      CodeUri: functions/deliver
      Role: !GetAtt DeliverRole.Arn
      Environment:
        Variables:
          SHINEDM_SOLANA_RPC: !Ref SolanaRpc
          SHINEDM_OUTBOUND_PROXY: !Ref OutboundProxy
          SHINEDM_PUSH_SECRET: !If [HasPush, !Sub "{{resolve:secretsmanager:${PushSecret}}}", ""]
      Timeout: 60
      # It sends itself its timers, and Lambda would cut such a chain at the 16th.
      RecursiveLoop: Allow
      Events:
        Queue:
          Type: SQS
          Properties:
            Queue: !GetAtt DeliverQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]

  DeliverRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: deliver
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action:
                  - dynamodb:BatchGetItem
                  - dynamodb:DeleteItem
                  - dynamodb:GetItem
                  - dynamodb:PutItem
                  - dynamodb:Query
                  - dynamodb:UpdateItem
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: execute-api:ManageConnections
                Resource: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${WebSocketApi}/ws/*/@connections/*
              - Effect: Allow
                Action:
                  - sqs:DeleteMessage
                  - sqs:GetQueueAttributes
                  - sqs:ReceiveMessage
                  - sqs:SendMessage
                Resource: !GetAtt DeliverQueue.Arn

  UpkeepFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: go1.x}
    Properties:
      Description: Applies the retention, removes unused files, recounts usage, and redirects forwards after a move
      CodeUri: functions/upkeep
      Role: !GetAtt UpkeepRole.Arn
      Environment:
        Variables:
          SHINEDM_SOLANA_RPC: !Ref SolanaRpc
          SHINEDM_OUTBOUND_PROXY: !Ref OutboundProxy
      Timeout: 900
      Events:
        Upkeep:
          Type: Schedule
          Properties:
            Schedule: rate(15 minutes)

  UpkeepRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: upkeep
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action:
                  - dynamodb:BatchGetItem
                  - dynamodb:DeleteItem
                  - dynamodb:GetItem
                  - dynamodb:PutItem
                  - dynamodb:Query
                  - dynamodb:Scan
                  - dynamodb:UpdateItem
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action:
                  - s3:DeleteObject
                  - s3:GetObject
                Resource: !Sub ${Files.Arn}/*
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt Files.Arn

  # ---- The WebSocket API. No route has a response: replies go through @connections.
  # In both APIs each route waits for the one before, because API Gateway can refuse routes that are made at once.

  WebSocketApi:
    Type: AWS::ApiGatewayV2::Api
    Properties:
      Name: !Sub ${AWS::StackName}-ws
      ProtocolType: WEBSOCKET
      RouteSelectionExpression: $request.body.op

  WebSocketStage:
    Type: AWS::ApiGatewayV2::Stage
    DependsOn: WsRoute
    Properties:
      ApiId: !Ref WebSocketApi
      StageName: ws # so that its path is /ws
      AutoDeploy: true
      DefaultRouteSettings:
        ThrottlingRateLimit: !Ref ThrottleRate
        ThrottlingBurstLimit: !Ref ThrottleBurst

  ConnectRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref WebSocketApi
      RouteKey: $connect
      Target: !Sub integrations/${ConnectIntegration}

  ConnectIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: !Ref WebSocketApi
      IntegrationType: AWS_PROXY
      IntegrationUri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${ConnectFunction.Arn}/invocations

  ConnectPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref ConnectFunction
      Action: lambda:InvokeFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${WebSocketApi}/*

  DisconnectRoute:
    Type: AWS::ApiGatewayV2::Route
    DependsOn: ConnectRoute
    Properties:
      ApiId: !Ref WebSocketApi
      RouteKey: $disconnect
      Target: !Sub integrations/${DisconnectIntegration}

  DisconnectIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: !Ref WebSocketApi
      IntegrationType: AWS_PROXY
      IntegrationUri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${DisconnectFunction.Arn}/invocations

  DisconnectPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref DisconnectFunction
      Action: lambda:InvokeFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${WebSocketApi}/*

  WsRoute:
    Type: AWS::ApiGatewayV2::Route
    DependsOn: DisconnectRoute
    Properties:
      ApiId: !Ref WebSocketApi
      RouteKey: $default
      Target: !Sub integrations/${WsIntegration}

  WsIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: !Ref WebSocketApi
      IntegrationType: AWS_PROXY
      IntegrationUri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${WsFunction.Arn}/invocations

  WsPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref WsFunction
      Action: lambda:InvokeFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${WebSocketApi}/*

  # ---- The HTTP API. SAM's HttpApi events would make it depend on the functions,
  # which need Edge's name, and Edge needs the API's. Routes of their own break that circle.

  HttpApi:
    Type: AWS::ApiGatewayV2::Api
    Properties:
      Name: !Sub ${AWS::StackName}-http
      ProtocolType: HTTP
      CorsConfiguration:
        AllowOrigins: ["*"]
        AllowMethods: [GET, HEAD, POST]
        AllowHeaders: ["*"]
        MaxAge: 7200

  HttpStage:
    Type: AWS::ApiGatewayV2::Stage
    DependsOn: FileHeadRoute
    Properties:
      ApiId: !Ref HttpApi
      StageName: $default
      AutoDeploy: true
      DefaultRouteSettings:
        ThrottlingRateLimit: !Ref ThrottleRate
        ThrottlingBurstLimit: !Ref ThrottleBurst

  RpcRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref HttpApi
      RouteKey: POST /rpc
      Target: !Sub integrations/${RpcIntegration}

  HealthRoute:
    Type: AWS::ApiGatewayV2::Route
    DependsOn: RpcRoute
    Properties:
      ApiId: !Ref HttpApi
      RouteKey: GET /healthz
      Target: !Sub integrations/${RpcIntegration}

  RpcIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: !Ref HttpApi
      IntegrationType: AWS_PROXY
      IntegrationUri: !GetAtt RpcFunction.Arn
      PayloadFormatVersion: "2.0"

  RpcPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref RpcFunction
      Action: lambda:InvokeFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/*

  UploadRoute:
    Type: AWS::ApiGatewayV2::Route
    DependsOn: HealthRoute
    Properties:
      ApiId: !Ref HttpApi
      RouteKey: POST /upload
      Target: !Sub integrations/${BlobUploadIntegration}

  UploadUrlRoute:
    Type: AWS::ApiGatewayV2::Route
    DependsOn: UploadRoute
    Properties:
      ApiId: !Ref HttpApi
      RouteKey: POST /upload-url
      Target: !Sub integrations/${BlobUploadIntegration}

  BlobUploadIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: !Ref HttpApi
      IntegrationType: AWS_PROXY
      IntegrationUri: !GetAtt BlobUploadFunction.Arn
      PayloadFormatVersion: "2.0"

  BlobUploadPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref BlobUploadFunction
      Action: lambda:InvokeFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/*

  FileGetRoute:
    Type: AWS::ApiGatewayV2::Route
    DependsOn: UploadUrlRoute
    Properties:
      ApiId: !Ref HttpApi
      RouteKey: GET /f/{hash}
      Target: !Sub integrations/${BlobGetIntegration}

  FileHeadRoute:
    Type: AWS::ApiGatewayV2::Route
    DependsOn: FileGetRoute
    Properties:
      ApiId: !Ref HttpApi
      RouteKey: HEAD /f/{hash}
      Target: !Sub integrations/${BlobGetIntegration}

  BlobGetIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: !Ref HttpApi
      IntegrationType: AWS_PROXY
      IntegrationUri: !GetAtt BlobGetFunction.Arn
      PayloadFormatVersion: "2.0"

  BlobGetPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref BlobGetFunction
      Action: lambda:InvokeFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/*

  # ---- One host name for the WebSocket, the HTTP routes and the web chat.

  Edge:
    Type: AWS::CloudFront::Distribution
    Properties:
      DistributionConfig:
        Enabled: true
        Comment: !Ref AWS::StackName
        HttpVersion: http2
        IPV6Enabled: true
        DefaultRootObject: index.html
        Aliases: !If [HasDomain, [!Ref DomainName], !Ref AWS::NoValue]
        ViewerCertificate: !If
          - HasCertificate
          - {AcmCertificateArn: !Ref CertificateArn, SslSupportMethod: sni-only, MinimumProtocolVersion: TLSv1.2_2021}
          - {CloudFrontDefaultCertificate: true}
        Origins:
          - Id: site
            DomainName: !GetAtt Site.RegionalDomainName
            OriginAccessControlId: !Ref SiteAccess
            S3OriginConfig: {OriginAccessIdentity: ""}
          - Id: ws
            DomainName: !Sub ${WebSocketApi}.execute-api.${AWS::Region}.${AWS::URLSuffix}
            CustomOriginConfig: {OriginProtocolPolicy: https-only, OriginSSLProtocols: [TLSv1.2]}
            OriginCustomHeaders:
              - {HeaderName: X-Shinedm-Edge, HeaderValue: !Ref AWS::StackId}
          - Id: http
            DomainName: !Sub ${HttpApi}.execute-api.${AWS::Region}.${AWS::URLSuffix}
            CustomOriginConfig: {OriginProtocolPolicy: https-only, OriginSSLProtocols: [TLSv1.2]}
            OriginCustomHeaders:
              - {HeaderName: X-Shinedm-Edge, HeaderValue: !Ref AWS::StackId}
        DefaultCacheBehavior:
          TargetOriginId: site
          ViewerProtocolPolicy: redirect-to-https
          Compress: true
          CachePolicyId: 658327ea-f89d-4fab-a63d-7e88639e58f6 # CachingOptimized
          ResponseHeadersPolicyId: !Ref SiteHeaders
        CacheBehaviors:
          - PathPattern: /ws
            TargetOriginId: ws
            ViewerProtocolPolicy: https-only
            CachePolicyId: 4135ea2d-6df8-44a3-9df3-4b5a84be39ad # CachingDisabled
            OriginRequestPolicyId: b689b0a8-53d0-40ab-baf2-68738e2966ac # AllViewerExceptHostHeader; adds CloudFront-Viewer-Address
          - PathPattern: /rpc
            TargetOriginId: http
            ViewerProtocolPolicy: https-only
            AllowedMethods: [GET, HEAD, OPTIONS, PUT, POST, PATCH, DELETE] # the only set that has POST
            CachePolicyId: 4135ea2d-6df8-44a3-9df3-4b5a84be39ad
            OriginRequestPolicyId: b689b0a8-53d0-40ab-baf2-68738e2966ac
          - PathPattern: /upload
            TargetOriginId: http
            ViewerProtocolPolicy: https-only
            AllowedMethods: [GET, HEAD, OPTIONS, PUT, POST, PATCH, DELETE]
            CachePolicyId: 4135ea2d-6df8-44a3-9df3-4b5a84be39ad
            OriginRequestPolicyId: b689b0a8-53d0-40ab-baf2-68738e2966ac
          - PathPattern: /upload-url
            TargetOriginId: http
            ViewerProtocolPolicy: https-only
            AllowedMethods: [GET, HEAD, OPTIONS, PUT, POST, PATCH, DELETE]
            CachePolicyId: 4135ea2d-6df8-44a3-9df3-4b5a84be39ad
            OriginRequestPolicyId: b689b0a8-53d0-40ab-baf2-68738e2966ac
          - PathPattern: /f/*
            TargetOriginId: http
            ViewerProtocolPolicy: https-only
            AllowedMethods: [GET, HEAD, OPTIONS]
            CachePolicyId: 4135ea2d-6df8-44a3-9df3-4b5a84be39ad
            OriginRequestPolicyId: b689b0a8-53d0-40ab-baf2-68738e2966ac
          - PathPattern: /healthz
            TargetOriginId: http
            ViewerProtocolPolicy: https-only
            CachePolicyId: 4135ea2d-6df8-44a3-9df3-4b5a84be39ad
            OriginRequestPolicyId: b689b0a8-53d0-40ab-baf2-68738e2966ac

  Site:
    Type: AWS::S3::Bucket
    # CloudFormation cannot delete a bucket that holds files, and would stop there.
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true

  SitePolicy:
    Type: AWS::S3::BucketPolicy
    Properties:
      Bucket: !Ref Site
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: cloudfront.amazonaws.com}
            Action: s3:GetObject
            Resource: !Sub ${Site.Arn}/*
            Condition:
              StringEquals:
                AWS:SourceArn: !Sub arn:${AWS::Partition}:cloudfront::${AWS::AccountId}:distribution/${Edge}

  SiteAccess:
    Type: AWS::CloudFront::OriginAccessControl
    Properties:
      OriginAccessControlConfig:
        Name: !Sub ${AWS::StackName}-${AWS::Region} # CloudFront's names are shared by all regions
        OriginAccessControlOriginType: s3
        SigningBehavior: always
        SigningProtocol: sigv4

  SiteHeaders:
    Type: AWS::CloudFront::ResponseHeadersPolicy
    Properties:
      ResponseHeadersPolicyConfig:
        Name: !Sub ${AWS::StackName}-${AWS::Region}
        SecurityHeadersConfig:
          ContentSecurityPolicy:
            Override: true
            ContentSecurityPolicy: >-
              default-src 'none'; script-src 'self'; style-src 'self';
              img-src 'self' blob:; media-src blob:; manifest-src 'self';
              connect-src 'self' https: wss: http://127.0.0.1:* ws://127.0.0.1:* http://localhost:* ws://localhost:*;
              base-uri 'none'; form-action 'none'; frame-ancestors 'none'
          ContentTypeOptions: {Override: true}
          ReferrerPolicy: {Override: true, ReferrerPolicy: no-referrer}
          StrictTransportSecurity: {Override: true, AccessControlMaxAgeSec: 31536000}

  # ---- Logs and alarms. Each alarm watches one metric, since each is billed.

  Logs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  WriteLogs:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action:
              - logs:CreateLogStream
              - logs:PutLogEvents
            Resource: !GetAtt Logs.Arn

  # One count for all functions: the errors that they log, and the crashes and time-outs that Lambda does.
  ErrorCount:
    Type: AWS::Logs::MetricFilter
    Properties:
      LogGroupName: !Ref Logs
      FilterPattern: '{ ($.level = "ERROR") || ($.record.status = "error") || ($.record.status = "failure") || ($.record.status = "timeout") }'
      MetricTransformations:
        - MetricNamespace: !Sub shinedm/${AWS::StackName}
          MetricName: Errors
          MetricValue: "1"

  Alarms:
    Type: AWS::SNS::Topic

  AlarmMail:
    Type: AWS::SNS::Subscription
    Condition: HasAlarmEmail
    Properties:
      TopicArn: !Ref Alarms
      Protocol: email
      Endpoint: !Ref AlarmEmail

  ErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Functions are failing. The log has the causes.
      Namespace: !Sub shinedm/${AWS::StackName}
      MetricName: Errors
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 5
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]

  # Upkeep runs too seldom for ErrorsAlarm. It also fails, after doing its slice, when a round is days old.
  UpkeepAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Upkeep keeps failing, or has fallen behind. The log has the cause.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref UpkeepFunction}]
      Statistic: Sum
      Period: 3600
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]

  # API Gateway has no metric for throttles alone. This one counts all that it refuses before any function runs.
  GatewayThrottlesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: API Gateway is refusing WebSocket requests. See whether ThrottleRate is too low.
      Namespace: AWS/ApiGateway
      MetricName: ClientError
      Dimensions:
        - {Name: ApiId, Value: !Ref WebSocketApi}
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 20
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]

  LambdaThrottlesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Lambda is throttling requests. Ask for more concurrent executions in Service Quotas.
      Namespace: AWS/Lambda
      MetricName: Throttles
      Dimensions:
        - {Name: FunctionName, Value: !Ref WsFunction}
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 20
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A wake-up failed five times. Its work is still in the table.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions:
        - {Name: QueueName, Value: !GetAtt DeadLetters.QueueName}
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]

  StreamAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: New jobs wait over a minute before their lane is woken.
      Namespace: AWS/Lambda
      MetricName: IteratorAge
      Dimensions:
        - {Name: FunctionName, Value: !Ref DispatchFunction}
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 60000
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]

  ParkedForwardsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Forwards to a peer were given up. See "shinedm admin peers".
      Namespace: !Sub shinedm/${AWS::StackName}
      MetricName: ParkedForwards
      Statistic: Maximum
      Period: 900
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]

  PayerLowAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasPayer
    Properties:
      AlarmDescription: The wallet that pays on Solana has less than 0.1 SOL. "shinedm doctor" shows its address.
      Namespace: !Sub shinedm/${AWS::StackName}
      MetricName: PayerLamports
      Statistic: Minimum
      Period: 900
      EvaluationPeriods: 1
      ComparisonOperator: LessThanThreshold
      Threshold: 100000000
      TreatMissingData: ignore # It is reported only with a write.
      AlarmActions: [!Ref Alarms]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Condition: HasDashboard
    Properties:
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Invocations", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
            ["AWS/Lambda", "Invocations", "FunctionName", "${ConnectFunction}"],
            ["AWS/Lambda", "Invocations", "FunctionName", "${WsFunction}"],
            ["AWS/Lambda", "Invocations", "FunctionName", "${RpcFunction}"],
            ["AWS/Lambda", "Invocations", "FunctionName", "${BlobUploadFunction}"],
            ["AWS/Lambda", "Invocations", "FunctionName", "${BlobGetFunction}"],
            ["AWS/Lambda", "Invocations", "FunctionName", "${FederateFunction}"],
            ["AWS/Lambda", "Invocations", "FunctionName", "${DeliverFunction}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Duration of a request, p99", "region": "${AWS::Region}", "stat": "p99", "metrics": [
            ["AWS/Lambda", "Duration", "FunctionName", "${WsFunction}"],
            ["AWS/Lambda", "Duration", "FunctionName", "${RpcFunction}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Errors and refusals", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
            ["shinedm/${AWS::StackName}", "Errors"],
            ["shinedm/${AWS::StackName}", "RateLimited"],
            ["AWS/ApiGateway", "ClientError", "ApiId", "${WebSocketApi}"],
            ["AWS/Lambda", "Throttles", "FunctionName", "${WsFunction}"],
            ["AWS/Lambda", "Throttles", "FunctionName", "${RpcFunction}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Table units", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
            ["AWS/DynamoDB", "ConsumedWriteCapacityUnits", "TableName", "${Table}"],
            ["AWS/DynamoDB", "ConsumedReadCapacityUnits", "TableName", "${Table}"],
            ["AWS/DynamoDB", "TransactionConflict", "TableName", "${Table}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Stream age", "region": "${AWS::Region}", "stat": "Maximum", "metrics": [
            ["AWS/Lambda", "IteratorAge", "FunctionName", "${DispatchFunction}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Stuck work", "region": "${AWS::Region}", "stat": "Maximum", "metrics": [
            ["shinedm/${AWS::StackName}", "ParkedForwards"],
            ["shinedm/${AWS::StackName}", "FailingPeers"],
            ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${DeadLetters.QueueName}"]]}},
          {"type": "log", "width": 24, "height": 6, "properties": {"title": "Latest errors", "region": "${AWS::Region}",
            "query": "SOURCE '${Logs}' | filter level = 'ERROR' | sort @timestamp desc | limit 20"}}
        ]}

Outputs:
  ChatUrl:
    Description: The web chat, and the base of the HTTP routes.
    Value: !If [HasDomain, !Sub "https://${DomainName}", !Sub "https://${Edge.DomainName}"]
  ServerUrl:
    Description: What clients and other servers dial.
    Value: !If
      - HasPublicUrl
      - !Ref PublicUrl
      - !If [HasDomain, !Sub "wss://${DomainName}/ws", !Sub "wss://${Edge.DomainName}/ws"]
  EdgeDomain:
    Description: Where the DNS record of DomainName must point.
    Value: !GetAtt Edge.DomainName
  TableName:
    Description: The table, for shinedm admin.
    Value: !Ref Table
  FilesBucket:
    Description: The bucket of attachments, for shinedm admin.
    Value: !Ref Files
  SiteBucket:
    Description: The bucket of the web chat's files.
    Value: !Ref Site
  LogGroup:
    Description: Where all functions log.
    Value: !Ref Logs
