option(EBB_SYSTEM_TESTS "Also test against real Dask, Slurm and systemd; needs root and what ./dev test installs" OFF)

find_package(Catch2 REQUIRED)
find_package(rapidcheck REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit_tests ${sources})
target_compile_definitions(unit_tests PRIVATE EBB_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(unit_tests PRIVATE -O0) # several times quicker to build
target_include_directories(unit_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(unit_tests PRIVATE ebb_cli rapidcheck Catch2::Catch2WithMain)
add_test(NAME unit COMMAND unit_tests)

if(EBB_SYSTEM_TESTS)
  file(GLOB suites CONFIGURE_DEPENDS system/test_*.py)
  foreach(suite ${suites})
    get_filename_component(name ${suite} NAME_WE)
    string(REPLACE test_ "" name ${name})
    add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/lab/isolated.sh python -B -m pytest -q ${suite})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT EBB=$<TARGET_FILE:ebb> TIMEOUT 900)
  endforeach()
endif()
