#!/bin/sh
export GIT_AUTHOR_DATE='2020-01-01 00:00Z' GIT_COMMITTER_DATE='2020-01-01 00:00Z'
git config --global user.name Tester
git config --global user.email tester@example.invalid
git init -q -b main origin
cd origin || exit
cp "$INPUTS"/sources/* .
git add .
git commit -qm Start
for word in self return import class raise; do
    sed -i "s/$word/the_$word/" ./*.py
    git commit -qam "Rename $word"
done
git gc -q
git clone -q --no-local . ../clone
git -C ../clone fsck
git log -p | cksum
git blame argparse.py | cksum
rm -r .git ../clone/.git # The index has the files' times.
