#!/bin/sh
python3 "$SCRIPTS/python_tests.py" "$INPUTS/python"
