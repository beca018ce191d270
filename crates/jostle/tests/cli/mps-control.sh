#!/bin/sh
# Stands in for nvidia-cuda-mps-control. Its clients are the processes listed in $STANDIN_CLIENTS,
# and it notes each request that changes something, with whether that client was still alive.
pipe=$CUDA_MPS_PIPE_DIRECTORY
if [ "${1:-}" = -f ]; then
  [ "$STANDIN_FAULT" = mps-refuses ] && exit 1
  echo "start $pipe" >>"$STANDIN_REQUESTS"
  : >"$pipe/control"
  while [ -e "$pipe/control" ]; do sleep 0.02; done
  exit
fi
[ -e "$pipe/control" ] || exit 1
read -r request _ client
case $request in
  get_server_list) echo 1 ;;
  get_client_list)
    while read -r pid; do
      if grep -qsv ') Z ' "/proc/$pid/stat"; then echo "$pid"; fi
    done <"$STANDIN_CLIENTS"
    ;;
  terminate_client) kill -0 "$client" && echo "terminate living $client" >>"$STANDIN_REQUESTS" ;;
  quit) echo quit >>"$STANDIN_REQUESTS" && rm "$pipe/control" ;;
esac
