#!/bin/sh
# install.sh [URL]: installs the static `countersign` on Linux, from the release whose files are at URL.
#
#   COUNTERSIGN_INSTALL_DIR   where to put it [default: /usr/local/bin, or without root or sudo, ~/.local/bin]
#   COUNTERSIGN_SHA256        the checksum that it must have [default: the one in the release's SHA256SUMS]
set -eu

# scripts/package writes a release's own address here.
RELEASE_URL=''

fail() {
  echo "install.sh: $*" >&2
  exit 1
}

has() { command -v "$1" >/dev/null; }

download() {
  if has curl; then
    curl -fsSL --retry 3 -o "$work/$1" "$base/$1"
  elif has wget; then
    wget -q -O "$work/$1" "$base/$1"
  else
    fail "this needs curl or wget; install one"
  fi || fail "cannot download $base/$1; check the address, and that this machine may reach its host"
}

choose_file() {
  case "$(uname -s) $(uname -m)" in
    'Linux x86_64') file=countersign-linux-x86_64 ;;
    'Linux aarch64' | 'Linux arm64') file=countersign-linux-aarch64 ;;
    *) fail "there is no static program for $(uname -sm); use the desktop app's package, or build it with cargo" ;;
  esac
}

choose_folder() {
  folder=${COUNTERSIGN_INSTALL_DIR:-/usr/local/bin} sudo=
  if [ -n "${COUNTERSIGN_INSTALL_DIR-}" ] || [ -w "$folder" ] || [ "$(id -u)" = 0 ]; then
    return
  elif has sudo && sudo -n true 2>/dev/null; then
    sudo=sudo
  else
    folder=${HOME:?set it, or COUNTERSIGN_INSTALL_DIR}/.local/bin
  fi
}

verify() {
  wanted=${COUNTERSIGN_SHA256-}
  if [ -z "$wanted" ]; then
    download SHA256SUMS
    wanted=$(sed -n "s/^\([0-9a-f]\{64\}\) [ *]$file\$/\1/p" "$work/SHA256SUMS")
    [ -n "$wanted" ] || fail "$base/SHA256SUMS does not list $file; nothing was installed"
  fi
  found=$(sha256sum <"$work/$file")
  found=${found%% *}
  [ "$found" = "$wanted" ] || fail "$base/$file has the SHA-256 $found, not $wanted; nothing was installed"
}

# By a rename within the folder, so that a hook which starts meanwhile runs the old program or the new.
put_in_place() {
  { $sudo mkdir -p "$folder" && staged=$($sudo mktemp "$folder/.countersign.XXXXXX") &&
    $sudo cp "$work/$file" "$staged" && $sudo chmod 755 "$staged"; } ||
    fail "cannot write to $folder; set COUNTERSIGN_INSTALL_DIR to a folder that you can write to"
  version=$("$staged" --version </dev/null) || fail "the program does not run from $folder; nothing was installed"
  [ ! -d "$folder/countersign" ] || fail "$folder/countersign is a folder; move it away"
  $sudo mv -f "$staged" "$folder/countersign"
}

clean_up() {
  rm -rf "$work"
  [ -z "$staged" ] || $sudo rm -f "$staged"
}

main() {
  base=${1-$RELEASE_URL} staged=
  case $#:$base in
    [01]:http://* | [01]:https://*) base=${base%/} ;;
    *) fail "give the http or https address of a release's files: sh install.sh URL" ;;
  esac
  has sha256sum || fail "this needs sha256sum; install coreutils"
  choose_file
  choose_folder
  work=$(mktemp -d)
  trap clean_up EXIT
  trap 'exit 1' HUP INT TERM
  download "$file"
  verify
  put_in_place
  echo "Installed $version as $folder/countersign"
  case :$PATH: in
    *:"$folder":*) ;;
    *) echo "Add $folder to the PATH." >&2 ;;
  esac
}

# On the last line, so that a script that is cut short in a pipe does nothing.
main "$@"
