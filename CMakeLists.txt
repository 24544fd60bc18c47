cmake_minimum_required(VERSION 3.21)
project(petkin VERSION 0.1.0 LANGUAGES CXX)

option(PETKIN_PYTHON "Build the Python modules" ${SKBUILD})
option(PETKIN_OPENMP "Use threads where the compiler has OpenMP" ON)

set(default_builds generic)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND default_builds avx2 avx512)
endif()
set(PETKIN_BUILDS "${default_builds}" CACHE STRING "Instruction sets to build the core for")
set(flags_generic "")
set(flags_avx2 -mavx2 -mfma)
set(flags_avx512 -mavx2 -mfma -mavx512f -mavx512dq -mavx512vl -mavx512bw)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

if(PETKIN_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
endif()
if(PETKIN_OPENMP)
  find_package(OpenMP COMPONENTS CXX)
endif()

# Eigen 5, from the eigency package on PyPI or from the system. Only Eigen 5 has Eigen/Version.
find_path(PETKIN_EIGEN_DIR Eigen/Version HINTS ${Python_SITELIB} ${CMAKE_PREFIX_PATH}
          PATH_SUFFIXES eigency/eigen eigen3 REQUIRED)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS cpp/petkin/*.cpp)
foreach(build IN LISTS PETKIN_BUILDS)
  set(core petkin_core_${build})
  # Not an archive, from which the linker would drop the models: nothing refers to them by name.
  add_library(${core} OBJECT ${core_sources})
  target_compile_features(${core} PUBLIC cxx_std_20)
  target_compile_options(${core} PRIVATE ${flags_${build}} -fno-math-errno -fno-trapping-math)
  target_compile_definitions(${core} PRIVATE EIGEN_DONT_PARALLELIZE)
  target_include_directories(${core} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/cpp>)
  target_include_directories(${core} SYSTEM PRIVATE ${PETKIN_EIGEN_DIR})
  if(OpenMP_CXX_FOUND)
    target_link_libraries(${core} PRIVATE OpenMP::OpenMP_CXX)
  endif()
endforeach()

if(PETKIN_PYTHON)
  add_subdirectory(cpp/bindings)
endif()
