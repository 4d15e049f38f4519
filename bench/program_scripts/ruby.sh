#!/bin/sh
ruby -rjson -e '
    words = File.binread(ARGV[0]).scan(/\w+/)
    p 2.times.map { Thread.new { JSON.parse(words.tally.to_json).size } }.map(&:value)
    fiber = Fiber.new { words.each { |word| Fiber.yield word } }
    p 50_000.times.count { Integer(fiber.resume) rescue false }
    def recurse = recurse
    begin; recurse; rescue SystemStackError => error; p error.class; end' "$INPUTS/text"
