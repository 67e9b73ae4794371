#!/usr/bin/env bash
# Print the folder of the programs prometheus and promtool. If the machine has none, unpack Debian's
# package under FOLDER. Installing it would start a service that listens on every address.
set -euo pipefail
folder=$(realpath -m "${1:?usage: get-prometheus.sh FOLDER}")
command -v prometheus >/dev/null && command -v promtool >/dev/null &&
    exec dirname "$(command -v prometheus)"
mkdir -p "$folder"
cd "$folder"
exec 9>lock && flock 9 # test workers may ask at the same time
if [ ! -d unpacked ]; then
    fetch=(apt-get -qq -o "APT::Sandbox::User=$(id -un)" download prometheus)
    "${fetch[@]}" >&2 || { apt-get -qq update >&2 && "${fetch[@]}" >&2; }
    dpkg-deb --extract prometheus_*.deb unpacking
    mv unpacking unpacked
    rm prometheus_*.deb
fi
echo "$folder/unpacked/usr/bin"
