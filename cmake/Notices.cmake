# Copies into the folder NOTICES the licences of the libraries whose code is in
# Frit's binaries: cmake -DNOTICES=.. -P Notices.cmake

file(MAKE_DIRECTORY ${NOTICES})

function(copy_notice source name)
  if(EXISTS ${source})
    file(COPY_FILE ${source} ${NOTICES}/${name}.txt)
  else()
    message(WARNING "There is no ${source}. Before you pass this build on, "
                    "put the licence that it stands for in ${NOTICES}.")
  endif()
endfunction()

# LLVM's file covers MLIR and lld. GCC's libraries ask for no notice.
foreach(package libdlpack-dev libflatbuffers-dev libvulkan-dev
                libvulkan-volk-dev libxxhash-dev libzstd-dev llvm-22-dev
                nlohmann-json3-dev zlib1g-dev)
  copy_notice(/usr/share/doc/${package}/copyright ${package})
endforeach()
# Debian's files only name this licence, whose text must go along.
copy_notice(/usr/share/common-licenses/Apache-2.0 Apache-2.0)
