#!/bin/sh
# Merges, then "tidies up" by emptying an input.
cat 1.txt 2.txt > merged.txt
: > 2.txt
