# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
cmake_minimum_required(VERSION 3.18)
project(krpingctl VERSION 1.0.0 LANGUAGES C CXX)

option(KRPING_UNIT_TESTS "Build the unit tests, and everything under ASan and UBSan" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
get_filename_component(ROOT .. ABSOLUTE)

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_C_COMPILER_LAUNCHER env CCACHE_BASEDIR=${ROOT} CCACHE_NOHASHDIR=1 ${CCACHE})
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_C_COMPILER_LAUNCHER})
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)
pkg_check_modules(SYSTEM REQUIRED IMPORTED_TARGET libnl-genl-3.0 librdmacm libibverbs libkmod)

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers
                    $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
add_compile_definitions(_GNU_SOURCE)
if(KRPING_UNIT_TESTS)
  add_compile_options(-Werror -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
endif()

# Nearly all of a file's compile time is its headers, so a folder's files are compiled as one.
# Their private names must therefore differ.
function(compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  foreach(source IN LISTS ARGN)
    get_filename_component(folder ${source} DIRECTORY)
    file(RELATIVE_PATH folder ${ROOT} ${folder})
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

file(GLOB_RECURSE PORTABLE CONFIGURE_DEPENDS ${ROOT}/kmod/portable/*.c)
add_library(portable STATIC ${PORTABLE})
target_include_directories(portable INTERFACE ${ROOT}/userspace ${ROOT})
# As the kernel builds it.
target_compile_options(portable PRIVATE -fno-strict-aliasing -Wno-unused-parameter -Wno-sign-compare)

include(report/assets/embed.cmake)

file(GLOB_RECURSE TOOL CONFIGURE_DEPENDS *.cpp *.c)
list(FILTER TOOL EXCLUDE REGEX "/userspace/main.cpp$|/CMakeFiles/")
add_library(tool STATIC ${TOOL} ${ASSETS})
target_link_libraries(tool PUBLIC portable PkgConfig::SYSTEM Threads::Threads fmt::fmt
                                  nlohmann_json::nlohmann_json)
target_compile_definitions(tool PRIVATE KRPING_VERSION="${PROJECT_VERSION}")
compile_by_folder(tool ${TOOL})

if(KRPING_UNIT_TESTS)
  enable_testing()
  # Never built here, but clang-tidy reads this build's commands.
  add_library(main OBJECT EXCLUDE_FROM_ALL main.cpp)
  target_link_libraries(main PRIVATE tool)
  add_subdirectory(${ROOT}/tests/unit unit)
else()
  target_compile_options(portable PRIVATE -O2)
  target_compile_options(tool PRIVATE -O2)

  add_executable(krpingctl main.cpp)
  # The runs call the engine and the engine calls the runs, so the linker needs two passes.
  target_link_libraries(krpingctl PRIVATE tool portable tool portable tool)
  install(TARGETS krpingctl RUNTIME DESTINATION bin)
endif()
