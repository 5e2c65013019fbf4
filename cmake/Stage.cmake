# Lays out what ships, stripped: cmake -DBUILD=.. -DSTRIP=.. -DTREE=.. -P Stage.cmake

cmake_minimum_required(VERSION 3.25)
cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH source)
file(REMOVE_RECURSE ${TREE})
file(MAKE_DIRECTORY ${TREE}/bin ${TREE}/lib)

file(GLOB binaries RELATIVE ${BUILD} ${BUILD}/bin/frit-* ${BUILD}/lib/libfrit*.so)
foreach(binary IN LISTS binaries)
  execute_process(COMMAND ${STRIP} -o ${TREE}/${binary} ${BUILD}/${binary}
                  COMMAND_ERROR_IS_FATAL ANY)
endforeach()

file(COPY ${source}/api/python/frit DESTINATION ${TREE}/python
     PATTERN __pycache__ EXCLUDE)
file(CREATE_LINK ../../lib/libfrit.so ${TREE}/python/frit/libfrit.so SYMBOLIC)
file(GLOB headers ${source}/api/include/frit*.h* ${source}/runtime/frit*.h)
file(COPY ${headers} DESTINATION ${TREE}/include)
file(COPY ${source}/README.md DESTINATION ${TREE})
set(NOTICES ${TREE}/licenses)
include(${CMAKE_CURRENT_LIST_DIR}/Notices.cmake)
