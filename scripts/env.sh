# Sourced by the other scripts. Makes the virtualenv ($VENV, by default .venv), builds pyroctx into
# it, and puts it first on PATH. `need FILE...` adds requirements. Nothing is done twice.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
VENV=${VENV:-$root/.venv}
export PATH="$VENV/bin:$PATH"

pip_install() { env -u PYROCTX_TOOLS_LIBS "$VENV/bin/python" -m pip install --quiet "$@" >&2; }

# Runs the command unless the files are as they were when it last succeeded.
when_changed() {
    local stamp="$VENV/.stamp-$1" files=$2 now
    shift 2
    now=$(cd "$root" && cat $files | cksum)
    [ "$(cat "$stamp" 2>/dev/null)" = "$now" ] || { "$@" && echo "$now" >"$stamp"; }
}

need() {
    for file in "$@"; do when_changed "${file//\//-}" "$file" pip_install -r "$root/$file"; done
}

if [ ! -x "$VENV/bin/python" ]; then
    echo "Setting up $VENV" >&2
    "${PYTHON:-python3}" -m venv "$VENV"
fi
sources=$(cd "$root" && find hooks plugins connectors -name '*.[ch]' | sort)
when_changed build "pyproject.toml setup.py $sources" pip_install --editable "$root"
