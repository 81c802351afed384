#!/bin/sh
# Runs the stack's tests on LocalStack. The arguments go to `go test`.
#
# With Docker, LocalStack supplies DynamoDB, S3 and SQS. Without it, or with DOCKER=no, its S3 and
# SQS run from PyPI, and DynamoDB stays MiniStack's. That needs Linux and Python 3.13 (PYTHON313).
set -eu
cd "$(dirname "$0")/.."

endpoint=http://127.0.0.1:4566
venv=.tools/localstack

fail() {
	echo "test.sh: $1" >&2
	exit 1
}

run_tests() {
	go test -count=1 -p 1 -timeout 60m ./localstack ./localstack/resources ./localstack/sources "$@"
}

with_docker() {
	trap 'docker compose -f localstack/compose.yaml down' EXIT
	docker compose -f localstack/compose.yaml up --wait
	export AWS_ENDPOINT_URL=$endpoint
	run_tests ./lib/store/dynamo "$@"
}

# Outside its container LocalStack listens on every interface, whatever it is told. So it runs, with the
# tests, in a network namespace that has only loopback. Its process namespace ends it with them.
from_pypi() {
	confine="unshare --map-root-user --net --pid --fork --kill-child --mount-proc"
	$confine true || fail "this machine allows no network namespace, and LocalStack must not run outside one; use Docker"
	if ! cmp -s localstack/requirements-localstack.txt $venv/installed; then
		"${PYTHON313:-python3.13}" -m venv $venv || fail "this needs Python 3.13; give its path in PYTHON313"
		$venv/bin/pip install --quiet -r localstack/requirements-localstack.txt
		cp localstack/requirements-localstack.txt $venv/installed
	fi
	go mod download
	STATE=$(mktemp -d)
	export STATE
	trap 'rm -rf "$STATE"' EXIT
	$confine localstack/test.sh --confined "$@"
}

confined() {
	[ "$(ip -o link | wc -l)" -eq 1 ] || fail "--confined is for this script's own use"
	ip link set lo up
	env -i PATH="$PATH" HOME="$STATE" FILESYSTEM_ROOT="$STATE" SERVICES=s3,sqs EAGER_SERVICE_LOADING=1 S3_SKIP_SIGNATURE_VALIDATION=0 \
		DISABLE_EVENTS=1 SKIP_SSL_CERT_DOWNLOAD=1 DNS_ADDRESS=0 AWS_EC2_METADATA_DISABLED=true \
		$venv/bin/python -P -m localstack.runtime.main >"$STATE/log" 2>&1 &
	until grep -qs '^Ready' "$STATE/log"; do
		kill -0 $! 2>/dev/null || fail "LocalStack did not start: $(tail -20 "$STATE/log")"
		sleep 1
	done
	grep 'LocalStack version' "$STATE/log"
	export LOCALSTACK_S3_SQS_URL=$endpoint GOPROXY=off
	run_tests "$@"
	for service in s3 sqs; do
		calls=$(grep -c "AWS $service\." "$STATE/log") || fail "no call reached LocalStack's $service"
		echo "LocalStack answered $calls calls to $service."
	done
}

if [ "${1:-}" = --confined ]; then
	shift
	confined "$@"
elif [ "${DOCKER:-}" != no ] && docker info >/dev/null 2>&1; then
	with_docker "$@"
else
	from_pypi "$@"
fi
