#!/usr/bin/env bash
# usage: layers.sh
# Includes go one way, only detail/os speaks to Linux, and no header has a user's likely path.
source "$(dirname "$0")/../support/common.sh"
root=$(cd "$(dirname "$0")/../.." && pwd)

# Lowest first. A header may include those on its own line and on the lines above.
layers=(
  "detail/base/* coll/{algorithms,annotations,call_shape,device_options,error,float16,message_status,options,region,verification,version}.hpp net/transport.hpp coll/coll.h"
  "detail/os/* detail/os/{linux,posix}/*"
  "detail/reduce/* coll/operators.hpp"
  "detail/schedule/* coll/policy.hpp coll/policies/*"
  "detail/state/*"
  "detail/call/* coll/{counted,halo_faces,is_element}.hpp"
  "detail/symbolic/* coll/verify.hpp"
  "detail/config/*"
  "detail/channel/*"
  "detail/host/* coll/{communicator,request,shared_allocator}.hpp"
  "coll/{all_*,barrier,broadcast,gather,probe,reduce*,scan,scatter,send_recv,sparse_all_to_all,transform_all_reduce}.hpp"
  "detail/halo/* coll/{halo,collectives,bench}.hpp"
  "detail/diagnosis/*"
  "detail/trace/*"
  "detail/device/* coll/cuda.cuh net/cuda_ipc.cuh"
  "net/socket/* net/{automatic,shm,tcp}.hpp"
  "net/ucx/* net/ucx.hpp"
  "net/bootstrap/*"
  "net/monitor/*"
  "net/job/* coll/{connect,coll,mpi}.hpp"
)

# Prints what is wrong with the headers in the current directory.
violations() {
  local -A layer_of
  local layer header included
  for layer in "${!layers[@]}"; do
    for header in $(eval echo "${layers[layer]}"); do layer_of[$header]=$layer; done
  done
  while read -r header; do
    [[ -v layer_of[$header] ]] || { echo "$header is in no layer" && continue; }
    for included in $(sed -n "s|^#include \"\(.*\)\".*|${header%/*}/\1|p" "$header" | xargs -r realpath --relative-to=.); do
      ((${layer_of[$included]:-0} <= ${layer_of[$header]})) || echo "$header includes $included, which is in a later layer"
    done
  done < <(find . -type f -printf '%P\n')

  # If coll's -I came first, it would hide a user's own header of that name.
  find detail -maxdepth 1 -type f -printf '%p lies directly in detail\n'

  local system_header='^#include <(?!mpi\.h|stddef\.h|cuda|uc[ps]/|\w*intrin\.h|cpuid\.h|arm_\w+\.h).*\.h>'
  local system_call='^(?!\s*//).*(?<![\w>])::[a-z_0-9]+\(' kernel_file='"/(proc|sys|dev)/'
  grep -rnP --exclude-dir=os "$system_header|$system_call|$kernel_file" . | sed 's|^|outside detail/os: |' || true
}

cd "$root/include"
found=$(violations)
[[ -z $found ]] || fail "$found"

cp -r "$root/include" "$scratch"
cd "$scratch/include"
printf '%s\n' '#include "../os/file.hpp"' '#include <unistd.h>' 'int id = ::getpid();' \
  'auto path = "/proc/self";' >detail/base/planted.hpp
touch coll/planted.hpp detail/util.hpp
found=$(violations)
for text in "detail/base/planted.hpp includes detail/os/file.hpp" "coll/planted.hpp is in no layer" \
  "detail/util.hpp lies directly in detail" unistd.h getpid /proc/self; do
  [[ $found == *"$text"* ]] || fail "not reported: $text"
done
