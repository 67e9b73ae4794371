#!/usr/bin/env bash
# Unpack Debian's packages under FOLDER, with those that they need and the machine lacks, and print
# the root of their files. Installing them would start their services.
set -euo pipefail
folder=$(realpath -m "${1:?usage: get-debian.sh FOLDER PACKAGE...}")
shift
mkdir -p "$folder"
cd "$folder"
exec 9>lock && flock 9 # test workers may ask at the same time

fetch() {
    local needed
    needed=$(apt-get --simulate install --no-install-recommends "$@" | awk '/^Inst/ { print $2 }') &&
        apt-get -qq -o "APT::Sandbox::User=$(id -un)" download "$@" $needed >&2
}
if [ ! -d unpacked ]; then
    fetch "$@" || { apt-get -qq update >&2 && fetch "$@"; }
    for package in *.deb; do dpkg-deb --extract "$package" unpacking; done
    mv unpacking unpacked
    rm ./*.deb
fi
echo "$folder/unpacked"
