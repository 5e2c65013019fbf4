# Makes the package importable from the build's python/ folder, and adds the
# libraries, their headers and others' licences to a wheel.

set(package ${PROJECT_BINARY_DIR}/python/frit)
file(MAKE_DIRECTORY ${package})
file(GLOB stale ${package}/*.py)
if(stale)
  file(REMOVE ${stale})
endif()

file(GLOB sources CONFIGURE_DEPENDS frit/*.py frit/py.typed frit/jax
     frit/onnx frit/stablehlo frit/torch)
foreach(source IN LISTS sources)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ../../lib/libfrit.so ${package}/libfrit.so SYMBOLIC)

# pip adds the Python sources itself.
set(wheel COMPONENT wheel EXCLUDE_FROM_ALL)
install(TARGETS frit frit-runtime LIBRARY DESTINATION frit ${wheel})
install(FILES ../include/frit.h ../include/frit.hpp ../../runtime/frit_runtime.h
        DESTINATION frit/include ${wheel})
install(CODE [[set(NOTICES $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/frit/licenses)]]
        SCRIPT ${PROJECT_SOURCE_DIR}/cmake/Notices.cmake ${wheel})
