#!/bin/sh
# Makes what the workloads read, untraced. It is copied, since a server may run as another user.
cp -R "$UNPACKED/." .
python=$(python3 -c 'import os; print(os.path.dirname(os.__file__))')
ln -s ".$python" python
cp -RLn "$python/test" python/
mkdir sources
cp -L "$python"/[a-m]*.py sources
cat sources/* >text
chmod -R a+rX .
