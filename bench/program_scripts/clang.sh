#!/bin/sh
cat >words.cc <<END
#include <iostream>
#include <map>
int main() {
    std::map<std::string, int> counts;
    for (std::string word; std::cin >> word;) counts[word]++;
    std::cout << counts.size() << '\n';
}
END
clang++ -O2 words.cc -o words
./words <"$INPUTS/sources/abc.py"
