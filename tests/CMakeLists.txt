option(EBB_SYSTEM_TESTS "Also test against real Dask, Slurm and systemd; needs root and what ./dev test installs" OFF)
option(EBB_FUZZ "Add the fuzzer; needs clang" OFF)

find_package(Catch2 REQUIRED)
find_package(rapidcheck REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit_tests ${sources})
target_compile_definitions(unit_tests PRIVATE EBB_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(unit_tests PRIVATE -O0) # several times quicker to build
target_include_directories(unit_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(unit_tests PRIVATE ebb_cli rapidcheck Catch2::Catch2WithMain)
add_test(NAME unit COMMAND unit_tests)

if(EBB_FUZZ)
  # Only the parsers, so that nothing else has to be built a second time.
  file(GLOB model ../src/model/*.cpp)
  set(parsers cost/calendar cost/price_text io/json io/msgpack probes/dask/demand probes/dask/messages
    probes/dask/replies slurm/command_output slurm/features slurm/json_output sim/sacct sim/swf sim/trace)
  list(TRANSFORM parsers REPLACE ".+" "../src/\\0.cpp")
  add_executable(fuzz fuzz/targets.cpp ${model} ${parsers})
  set(instruments -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  target_compile_options(fuzz PRIVATE -O1 -g1 -D_GLIBCXX_ASSERTIONS ${instruments})
  target_link_libraries(fuzz PRIVATE fmt::fmt PkgConfig::mpack ZLIB::ZLIB ${cctz} ${instruments})
else()
  add_library(fuzz OBJECT EXCLUDE_FROM_ALL fuzz/targets.cpp) # for lint
  target_link_libraries(fuzz PRIVATE fmt::fmt)
endif()
target_include_directories(fuzz PRIVATE ../include ../src)

if(EBB_SYSTEM_TESTS)
  file(GLOB suites CONFIGURE_DEPENDS system/test_*.py)
  foreach(suite ${suites})
    get_filename_component(name ${suite} NAME_WE)
    string(REPLACE test_ "" name ${name})
    add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/lab/isolated.sh python -B -m pytest -q ${suite})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT EBB=$<TARGET_FILE:ebb> TIMEOUT 900)
  endforeach()
endif()
