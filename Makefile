PREFIX ?= /usr/local
# GNU's hash generator is also called gperf. To install beside it, set NAME.
NAME = gperf

export CGO_ENABLED := 0
# Tests take POSIX's utilities for granted. The last folder is where
# scripts/install-test-tools puts golangci-lint and samply.
export PATH := $(PATH):/usr/bin:/bin:$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gperf-test/tools/bin

VERSION := $(shell sed -n 's/^const release = "\(.*\)"/\1/p' cmd/version/version.go 2>/dev/null)
COMMIT := $(shell git rev-parse --short HEAD 2>/dev/null)
# Go's own stamping fails in a checkout that belongs to another user.
export GOFLAGS += -buildvcs=false
BUILD := go build -trimpath -ldflags '-X gperf/cmd/version.commit=$(COMMIT)'

.PHONY: build test race lint cross demo bench install dist clean

build:
	$(BUILD) -o bin/gperf ./cmd/gperf

# The end-to-end tests build gperf themselves, which Go's test cache cannot see.
test:
	go test -count=1 -timeout 30m ./...

race:
	CGO_ENABLED=1 GPERF_TEST_RACE=1 GORACE=atexit_sleep_ms=0 go test -race -short -count=1 -timeout 60m ./...

lint:
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "not gofmt-clean: $$unformatted"; exit 1; }
	go vet ./...
	golangci-lint run --allow-parallel-runners ./...

cross:
	GOOS=linux GOARCH=arm64 go vet ./...
	GOOS=darwin GOARCH=arm64 go build ./...
	GOOS=windows GOARCH=amd64 go build ./...

demo: build
	go build -trimpath -o bin/demo/workload ./examples/demo
	@bin/gperf record -g -e examples/large_reads.o -o bin/demo/perf.data -- bin/demo/workload || { \
		echo "Cannot record with BPF here (see above; it takes root), so profiling by CPU clock."; \
		bin/gperf record -e cpu-clock -o bin/demo/perf.data -- bin/demo/workload; }
	bin/gperf report -i bin/demo/perf.data -o bin/demo/perf.pb.gz
	go tool pprof -top -cum -nodecount=20 bin/demo/perf.pb.gz

bench: build
	go run ./bench -gperf bin/gperf $(BENCHFLAGS)

install: build
	mkdir -p "$(DESTDIR)$(PREFIX)/bin"
	install -m 755 bin/gperf "$(DESTDIR)$(PREFIX)/bin/$(NAME)"
	go run ./scripts/mandoc "$(NAME)" "$(DESTDIR)$(PREFIX)/share"

dist:
	BUILD="$(BUILD)" VERSION=$(VERSION) scripts/dist

clean:
	rm -rf bin dist
