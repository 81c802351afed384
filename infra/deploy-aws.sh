#!/bin/sh
# Builds and deploys template.yaml, uploads the web chat, and prints the addresses.
#
#   infra/deploy-aws.sh [--yes | --build-only] [Parameter=value ...]
#
# STACK names the stack (default shinedm). The account and the region are the AWS CLI's.
# A parameter that is not given keeps the value that it has in the stack.
set -eu

fail() {
	echo "deploy-aws.sh: $1" >&2
	exit 1
}

need() {
	command -v "$1" >/dev/null || fail "$1 is not installed; see docs/deploy-aws.md"
}

cd "$(dirname "$0")/.."
stack=${STACK:-shinedm}
config=$PWD/infra/samconfig.toml
export SAM_CLI_TELEMETRY=0

confirm=--confirm-changeset
build_only=false
for argument; do
	shift
	case $argument in
	--yes) confirm=--no-confirm-changeset ;;
	--build-only) build_only=true ;;
	[A-Za-z]*=*)
		name=${argument%%=*}
		# sam passes over a name that it does not know, which would leave a misspelt setting at its default.
		sed -n '/^Parameters:/,/^Rules:/p' template.yaml | grep -Fqx "  $name:" ||
			fail "template.yaml has no parameter $name; docs/deploy-aws.md lists them"
		set -- "$@" "$name=\"${argument#*=}\"" # sam needs the quotes for an empty value, or one with a space
		;;
	*) fail "cannot use $argument; give --yes, --build-only or Parameter=value" ;;
	esac
done

need go
need sam
if ! $build_only; then
	need aws
	need curl
	region=${AWS_REGION:-${AWS_DEFAULT_REGION:-$(aws configure get region || true)}}
	[ -n "$region" ] || fail "no region is set; try AWS_REGION=eu-west-1"
fi

CGO_ENABLED=0 GOFLAGS="-trimpath -tags=lambda.norpc -ldflags=-s" sam build --config-file "$config"
if $build_only; then
	exit
fi

if [ $# -gt 0 ]; then
	set -- --parameter-overrides "$@"
fi
sam deploy --config-file "$config" --stack-name "$stack" --s3-prefix "$stack" --region "$region" "$confirm" "$@"

# If the change is declined at the prompt, sam still succeeds.
latest=$(aws cloudformation list-change-sets --stack-name "$stack" --region "$region" \
	--query 'sort_by(Summaries, &CreationTime)[-1].ExecutionStatus' --output text)
[ "$latest" != AVAILABLE ] || fail "the change to the stack $stack was not applied"

output() {
	aws cloudformation describe-stacks --stack-name "$stack" --region "$region" \
		--query "Stacks[0].Outputs[?OutputKey=='$1'].OutputValue" --output text
}

site=$(output SiteBucket)

# Types are spelled out because the CLI guesses from this machine's tables, and browsers
# refuse a module of the wrong type. Names carry no version, so nothing may be cached unchecked.
upload() {
	aws s3 cp web/static "s3://$site" --recursive --region "$region" --only-show-errors \
		--exclude '*' --include "*.$1" --content-type "$2" --cache-control no-cache
}
upload css 'text/css; charset=utf-8'
upload js 'text/javascript; charset=utf-8'
upload svg image/svg+xml
upload webmanifest application/manifest+json
upload png image/png
upload txt 'text/plain; charset=utf-8'
upload html 'text/html; charset=utf-8'
# The list of files goes last, because browsers fetch the new version once they see it.
release=$(go run ./web/cmd/release)
echo "$release" | aws s3 cp - "s3://$site/release.js" --region "$region" --only-show-errors \
	--content-type 'text/javascript; charset=utf-8' --cache-control no-cache

cat <<REPORT

Web chat    $(output ChatUrl)
Server      $(output ServerUrl)
CloudFront  $(output EdgeDomain)
Table       $(output TableName)
Bucket      $(output FilesBucket)
Logs        $(output LogGroup)
REPORT

# CloudFormation never starts a function, so it accepts a setting that the functions refuse.
curl --fail --silent --show-error --retry 5 --retry-all-errors --output /dev/null "https://$(output EdgeDomain)/healthz" ||
	fail "the stack is deployed but does not answer; see: aws logs tail $(output LogGroup) --region $region"

# A Ping needs no user, and passes through CloudFront, $connect, the ws function and @connections.
# New routes and roles can take a moment to work.
tries=0
until go run ./cmd/shinedm check "wss://$(output EdgeDomain)/ws" --only "Ping tells the time"; do
	tries=$((tries + 1))
	[ $tries -lt 5 ] || fail "the stack is deployed but its WebSocket does not answer; see: aws logs tail $(output LogGroup) --region $region"
	sleep 10
done

# A closed server that keeps its own users, or pays for them on Solana, needs a first invitation. The command prints none once there is a user.
info=$(curl --fail --silent --show-error --data '{"op":"GetServerInfo","requestId":"1","payload":{}}' "https://$(output EdgeDomain)/rpc")
if echo "$info" | grep -Fq '"registration":"closed"' && echo "$info" | grep -Eq '"directory":""|"solanaPayer":'; then
	echo 'Registration is closed. Invite people with "shinedm admin invite", or let anyone in with ARGS="Registration=open".'
	AWS_REGION=$region SHINEDM_DATA='' go run ./cmd/shinedm admin invite first \
		--server "$(output ServerUrl)" --table "$(output TableName)" --bucket "$(output FilesBucket)" ||
		fail "the stack is deployed, but no invitation could be made; run shinedm admin invite"
fi
