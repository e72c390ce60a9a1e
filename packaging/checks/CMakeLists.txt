cmake_minimum_required(VERSION 3.13)
project(user C CXX)
find_package(tidemark 0.1 REQUIRED)

function(program name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ${ARGN})
endfunction()

program(shared native.c tidemark::tidemark)
program(static native.c tidemark::static)
program(libgc libgc.cpp tidemark::libgc dl)
program(leaky leaky.c tidemark::malloc)
