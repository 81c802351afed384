#!/bin/sh
# Validates and builds template.yaml with the SAM CLI on PATH. It needs no account, and calls nobody.
set -eu
cd "$(dirname "$0")/.."

export AWS_ACCESS_KEY_ID=none AWS_SECRET_ACCESS_KEY=none AWS_DEFAULT_REGION=us-east-1
export AWS_ENDPOINT_URL=http://127.0.0.1:1 AWS_EC2_METADATA_DISABLED=true SAM_CLI_TELEMETRY=0

# sam looks for a newer release of itself, unless its settings say that it just has.
__SAM_CLI_APP_DIR=$(mktemp -d)
export __SAM_CLI_APP_DIR
trap 'rm -rf "$__SAM_CLI_APP_DIR"' EXIT
echo "{\"lastVersionCheck\": $(date +%s)}" >"$__SAM_CLI_APP_DIR/metadata.json"

sam validate --lint
infra/deploy-aws.sh --build-only
