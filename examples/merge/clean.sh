#!/bin/sh
# Merges, and does nothing else.
cat 1.txt 2.txt > merged.txt
