#!/bin/sh
# Becomes the binary for this processor. A launcher in JavaScript would stay as its parent, cost
# Node's memory for the whole session, and have to pass each signal on.
set -eu

# Package managers start this file through a link.
launcher=$(readlink -f -- "$0")
processor=$(uname -m)
binary=${launcher%/*}/toolbound-$processor

if [ ! -x "$binary" ]; then
    echo "error: this package has no binary for $processor; build Toolbound with cargo instead" >&2
    exit 1
fi

# npx passes a signal to the shell that it runs this file with. Debian's shell then ends without
# passing it on, so have the kernel tell the binary. The signal is SIGHUP because the binary may
# have had the first one too, and takes a second of any other kind as an order not to clean up.
case ${npm_lifecycle_event-}:${npm_lifecycle_script-} in
npx:toolbound | 'npx:"toolbound"' | "npx:'toolbound'")
    if setpriv --pdeathsig HUP true 2>/dev/null; then
        exec setpriv --pdeathsig HUP "$binary" "$@"
    fi
    ;;
esac
exec "$binary" "$@"
