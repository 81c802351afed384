# Tools that a target needs are installed under .tools/ and web/node_modules/.
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PYTHON ?= python3

GOLANGCI_VERSION := v2.15.0
GOLANGCI := .tools/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint
PYTHON_LINTERS := .tools/lint/installed
SAM := .tools/sam/installed
EMULATOR := .tools/venv/installed
WEB_TOOLS := web/node_modules/.package-lock.json

CHROMIUM ?= $(shell command -v chromium || command -v chromium-browser || command -v google-chrome)
NPM := $(shell command -v npm)
BENCH_FLAGS = -timeout 0 -run '^$$' -bench '$(or $(BENCH),.)' -benchtime 1x

.PHONY: run stack build bin/stack chain program demo demo-solana test test-all test-go test-go-quick test-js test-browser test-localstack lint sam soak mutants bench bench-web cost deploy release clean

run: build ## Start the single binary on 127.0.0.1:7070
	exec bin/shinedm serve $(ARGS)

stack: build bin/stack $(EMULATOR) ## Start the Lambda stack on 127.0.0.1:7071
	exec bin/stack $(ARGS)

chain: $(EMULATOR) ## Start a local Solana chain; each file in ARGS becomes a wallet with 100 SOL
	exec .tools/venv/bin/python -I localstack/chain/serve.py $(ARGS)

program: ## Rebuild the Solana program (docs/solana.md)
	infra/build-program.sh

build: ## Build bin/shinedm
	CGO_ENABLED=0 go build -ldflags "-X main.version=$(VERSION)" -o bin/shinedm ./cmd/shinedm

bin/stack:
	go build -o $@ ./localstack/cmd/stack

test: ## Run the quick tests, which cross both deployments and both SDKs
	QUICK=1 $(MAKE) -j 2 test-go-quick test-js

# The stack's tests take longest, so they start first.
test-go-quick: $(EMULATOR) $(if $(NPM),$(WEB_TOOLS))
	go test -short -count=1 -p 3 ./localstack ./...

test-all: test-go test-js test-browser ## Run every test, with the race detector

# The servers and functions that these tests start have the race detector too.
test-go: $(EMULATOR) $(if $(NPM),$(WEB_TOOLS))
	go test -race -count=1 -p 2 -timeout 60m ./...

test-js: build $(EMULATOR) $(if $(NPM),$(WEB_TOOLS))
ifeq ($(NPM),)
	@echo "NOT RUN: the JavaScript SDK's tests need Node.js and npm."
else
	cd web && npm test
endif

test-browser: build bin/stack $(EMULATOR) $(if $(NPM),$(WEB_TOOLS))
ifeq ($(and $(NPM),$(CHROMIUM)),)
	@echo "NOT RUN: the browser tests need npm, and Chromium on PATH or its path in CHROMIUM."
else
	cd web && CHROMIUM="$(CHROMIUM)" SHINEDM_BIN="$(CURDIR)/bin/shinedm" SHINEDM_STACK_BIN="$(CURDIR)/bin/stack" npm run test:browser
endif

test-localstack: $(EMULATOR) ## Run the stack's tests on LocalStack (docs/local-stack.md)
	localstack/test.sh $(ARGS)

lint: $(GOLANGCI) $(PYTHON_LINTERS) $(WEB_TOOLS) ## Check all code and the template
	go vet ./...
	$(GOLANGCI) run ./...
	.tools/lint/bin/cfn-lint template.yaml
	.tools/lint/bin/ruff check --no-cache localstack
	.tools/lint/bin/mypy --cache-dir .tools/mypy --ignore-missing-imports localstack/emulator/serve.py
	.tools/lint/bin/mypy --cache-dir .tools/mypy --ignore-missing-imports localstack/chain/serve.py
	shellcheck .ci/run .ci/*.sh e2e/*.sh infra/*.sh localstack/*.sh
	cd web && npm run lint
	cd infra/program && cargo fmt --check && cargo clippy --locked --target-dir ../../.tools/clippy -- -D warnings

sam: $(SAM) ## Validate and build the template with the SAM CLI, which needs no account
	PATH="$(abspath $(dir $(SAM)))/bin:$$PATH" .ci/sam.sh

demo: build ## Show two servers federating
	@e2e/demo.sh bin/shinedm

demo-solana: build $(EMULATOR) ## Show users on a local Solana chain, and a move from a server that is gone
	@e2e/demo-solana.sh bin/shinedm

# One simulation uses one core, so its seeds run as two halves.
soak: ## Run 20,000 schedules of each simulation, and kill the server 100 times
	printf '%s\n' 1 10001 | xargs -P 2 -n 1 go test ./e2e/sim -count=1 -timeout 0 -v -run TestSeeds -seeds 10000 -first
	go test ./e2e/sim/faults -count=1 -timeout 0 -v -run TestSeeds -seeds 20000
	go test ./e2e -count=1 -timeout 0 -v -run TestKillUnderLoad -kills 100

mutants: ## Show that the simulation's checker catches broken code
	go test ./e2e/sim -count=1 -timeout 0 -v -tags mutants -run Mutants

bench: $(if $(NPM),$(WEB_TOOLS)) ## Measure the binary, the Go clients, and a move with each SDK (Linux; docs/performance.md)
	go test ./e2e $(BENCH_FLAGS) $(ARGS)
	go test -p 1 ./lib/client ./lib/client/bridge ./e2e/stories $(BENCH_FLAGS)

bench-web: build $(WEB_TOOLS) ## Measure the web chat in Chromium
	cd web && CHROMIUM="$(CHROMIUM)" npm run bench

cost: $(EMULATOR) ## Count what the Lambda functions call, and price it
	go run ./localstack/cmd/cost

release: ## Build archives for Linux, macOS and Windows in dist/
	VERSION="$(VERSION)" infra/release.sh

deploy: ## Deploy to AWS (docs/deploy-aws.md)
	infra/deploy-aws.sh $(ARGS)

clean:
	rm -rf bin dist .aws-sam

$(GOLANGCI):
	GOBIN="$(CURDIR)/$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)

$(PYTHON_LINTERS): .ci/requirements.txt
$(EMULATOR): localstack/requirements.txt
$(SAM): .ci/sam-requirements.txt
$(PYTHON_LINTERS) $(EMULATOR) $(SAM):
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet -r $^
	touch $@

$(WEB_TOOLS): web/package-lock.json
	cd web && npm ci --no-audit --no-fund
