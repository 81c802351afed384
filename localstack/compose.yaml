# LocalStack in place of MiniStack, for the same stack and tests. This file has not been tried.
#
# `make test-localstack` uses it. For the stack itself:
#
#   docker compose -f localstack/compose.yaml up --wait
#   AWS_ENDPOINT_URL=http://127.0.0.1:4566 make stack
name: shinedm
services:
  localstack:
    image: localstack/localstack:4.14.0 # the last open edition
    ports:
      - 127.0.0.1:4566:4566
    environment:
      SERVICES: dynamodb,dynamodbstreams,kinesis,s3,sqs # its streams are kept in Kinesis
      EAGER_SERVICE_LOADING: "1"
      S3_SKIP_SIGNATURE_VALIDATION: "0" # the signature is what binds a presigned PUT's length
      DISABLE_EVENTS: "1" # no usage reports
