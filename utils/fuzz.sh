#!/usr/bin/env bash
# usage: fuzz.sh SECONDS [READER...]
# Fuzzes each reader for that long. What is worth keeping, or fails, goes to build/fuzz/corpus.
set -euo pipefail
cd "$(dirname "$0")/.."

seconds=$1
shift
(($#)) || set -- container statistics table npy

samples=test/python/samples
for reader in "$@"; do
  corpus=build/fuzz/corpus/$reader
  mkdir -p "$corpus"
  options=(-max_total_time="$seconds" -timeout=10 -use_value_profile=1 -artifact_prefix="$corpus-")
  case $reader in
    container) cp $samples/*.qkit "$corpus" ;;
    statistics) cp $samples/*.qstats "$corpus" ;;
    table) cp $samples/*.qtable "$corpus" ;;
    npy)
      python3 -m zipfile --extract $samples/lookup-run.npz "$corpus"
      options+=(-dict=test/Hardening/npy.dict)
      ;;
  esac
  if ! build/fuzz/bin/qkit-fuzz --reader="$reader" "$corpus" "${options[@]}" 2>"$corpus.log"; then
    tail -n 60 "$corpus.log" >&2
    exit 1
  fi
  echo "$reader: $(tail -n 1 "$corpus.log")"
done
