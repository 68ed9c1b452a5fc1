# Sourced by the other scripts. `use_venv FOLDER PIP_ARGUMENTS...` makes or updates a virtual
# environment in the clone and puts it on the PATH. $PYTHON chooses the interpreter.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

use_venv() {
  local venv=$root/$1 python=${PYTHON:-python3} wanted stamp
  shift
  wanted=$(cat "$root"/requirements/*.txt "$root/pyproject.toml" | cksum)
  stamp=$venv/installed-$(echo "$root $wanted $*" | cksum | cut -d' ' -f1)
  if [ ! -e "$stamp" ]; then
    if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))'; then
      echo "fleetburn needs Python 3.10 or newer; set PYTHON to one." >&2
      exit 2
    fi
    echo "Installing into $venv" >&2
    [ -x "$venv/bin/pip" ] || "$python" -m venv "$venv"
    (cd "$root" && "$venv/bin/python" -m pip install --quiet --disable-pip-version-check "$@") >&2
    touch "$stamp"
  fi
  export PATH=$venv/bin:$PATH
}
