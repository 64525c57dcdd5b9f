export CGO_ENABLED := 0

.PHONY: build test clean

build:
	go build -trimpath -o bin/gperf ./cmd/gperf

# The end-to-end tests build gperf themselves, which Go's test cache cannot see.
test:
	go test -count=1 -timeout 30m ./...

clean:
	rm -rf bin dist
