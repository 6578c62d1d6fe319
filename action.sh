#!/usr/bin/env bash
# A step of action.yml. A child can read its parents' environment, so the token leaves every variable
# and goes in on standard input. With `exec`, no shell keeps it, and a cancellation reaches the bot.
set -euo pipefail

token=$EVOLVE_TOKEN
for name in $(compgen -e); do
  if [[ -n $token && ${!name} == *"$token"* ]]; then unset "$name"; fi
done
exec "$RUNNER_TEMP/git-evolve/bin/git-evolve" action "$1" \
  ${EVOLVE_CONFIG:+--config "$EVOLVE_CONFIG"} <<< "$token"
