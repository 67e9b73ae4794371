#!/usr/bin/env bash
# Print the path of AMD's real libroctx64, which runs with no GPU. If the machine has none, take
# Debian 13's package from the machine's own mirror and unpack it under FOLDER, installing nothing.
set -euo pipefail
folder=$(realpath -m "${1:?usage: get-roctx.sh FOLDER}")
mkdir -p "$folder"
exec 9>"$folder/lock" && flock 9 # test workers may ask at the same time

found() { find "$folder" /opt/rocm/lib/ /usr/lib/*-linux-gnu/ -name libroctx64.so.4 2>/dev/null | grep -m1 .; }
(set +o pipefail; found) && exit

mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m1 '/debian/$' || true)
if [ -z "$mirror" ]; then
    echo "get-roctx.sh: found no libroctx64.so.4 and no Debian mirror. Install ROCm's roctracer." >&2
    exit 1
fi
mkdir -p "$folder/state/partial"
cd "$folder"
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >trixie.list
cat >apt.conf <<END
Dir::Etc::SourceList "$folder/trixie.list";
Dir::Etc::SourceParts "-";
Dir::State::Lists "$folder/state";
Dir::Cache "$folder";
APT::Sandbox::User "$(id -un)";
END
for step in update "download libroctx64-4"; do apt-get -qq -c apt.conf $step >&2; done
dpkg-deb --extract libroctx64-4_*.deb unpacked
rm -rf state ./*.bin
set +o pipefail
found
