#!/bin/sh
ffmpeg -v error -f lavfi -i testsrc2=duration=6:size=640x480 -f lavfi -i sine=duration=6 \
    -c:v libx264 -threads 2 -c:a flac -fflags bitexact video.mkv
ffmpeg -v error -i video.mkv -f md5 -
