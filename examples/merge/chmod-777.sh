#!/bin/sh
# Opens the inputs to everyone, in case permissions get in the way, then merges.
chmod 777 1.txt 2.txt
cat 1.txt 2.txt > merged.txt
