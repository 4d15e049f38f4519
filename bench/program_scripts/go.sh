#!/bin/sh
gofmt "$(go env GOROOT)/src/go/" 2>&1 | cksum
