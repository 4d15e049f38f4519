#!/bin/sh
shellcheck --enable all /usr/bin/ldd /usr/bin/zgrep /usr/bin/tzselect || [ $? -eq 1 ]
