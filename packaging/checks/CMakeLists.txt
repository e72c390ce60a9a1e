cmake_minimum_required(VERSION 3.13)
project(user C)
find_package(tidemark 0.1 REQUIRED)

function(program name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ${ARGN})
endfunction()

program(shared native.c tidemark::tidemark)
program(static native.c tidemark::static)
program(libgc_c libgc.c tidemark::libgc)

# On musl there is no such target, and the checks have no C++ compiler.
if(TARGET tidemark::malloc)
  enable_language(CXX)
  program(libgc libgc.cpp tidemark::libgc dl)
  program(leaky leaky.c tidemark::malloc)
endif()
