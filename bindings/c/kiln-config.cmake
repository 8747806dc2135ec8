# Gives `find_package(kiln)` the target kiln::kiln. Set KILN_LIBRARY_DIR if the library is not in target/release.
set(KILN_LIBRARY_DIR "${CMAKE_CURRENT_LIST_DIR}/../../target/release" CACHE PATH "The folder with kiln's shared library")
find_library(KILN_LIBRARY NAMES kiln kiln.dll PATHS "${KILN_LIBRARY_DIR}" NO_DEFAULT_PATH REQUIRED)

if(NOT TARGET kiln::kiln)
    add_library(kiln::kiln UNKNOWN IMPORTED)
    set_target_properties(kiln::kiln PROPERTIES
        IMPORTED_LOCATION "${KILN_LIBRARY}"
        INTERFACE_INCLUDE_DIRECTORIES "${CMAKE_CURRENT_LIST_DIR}/include")
endif()
