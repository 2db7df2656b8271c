#!/usr/bin/env bash
# clear-cache.sh FOLDER: removes a folder, once a person or a rule has allowed it.
set -euo pipefail
folder=${1:?usage: clear-cache.sh FOLDER}

# Runs a command if Countersign allows it. Otherwise it runs nothing, and fails with the exit code of `ask`.
guarded() {
  local line
  # Each word is quoted, so that the line that is shown and judged is the one that runs.
  printf -v line '%q ' "$@"
  countersign ask --shell "${line% }" >/dev/null && "$@"
}

guarded rm -r -- "$folder"
echo "Removed $folder."
