# The systems that ebb runs on have an older C++ library than its compiler, so it brings its own. The .rpm puts more
# beside that. An RPATH, unlike a RUNPATH, also serves the libraries' own needs.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.so.6 OUTPUT_VARIABLE cxx_library
  OUTPUT_STRIP_TRAILING_WHITESPACE)
file(REAL_PATH ${cxx_library} cxx_library)
install(FILES ${cxx_library} DESTINATION lib/ebb RENAME libstdc++.so.6)
set_target_properties(ebb PROPERTIES INSTALL_RPATH $ORIGIN/../lib/ebb INSTALL_REMOVE_ENVIRONMENT_RPATH ON)
target_link_options(ebb PRIVATE LINKER:--disable-new-dtags LINKER:--as-needed)
install(TARGETS ebb)

# These files name /usr/bin/ebb, so that they also work as they stand.
function(ebb_install_with_its_path kind source folder)
  get_filename_component(name ${source} NAME)
  install(${kind} ${source} DESTINATION ${folder})
  install(CODE "
    file(READ \"${PROJECT_SOURCE_DIR}/${source}\" text)
    string(REPLACE /usr/bin/ebb \"\${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_BINDIR}/ebb\" text \"\${text}\")
    file(WRITE \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${folder}/${name}\" \"\${text}\")")
endfunction()
foreach(unit ebb.service ebb-worker@.service ebb-as@.service)
  ebb_install_with_its_path(FILES systemd/${unit} lib/systemd/system)
endforeach()
ebb_install_with_its_path(PROGRAMS packaging/slurm-prolog libexec/ebb)
install(FILES packaging/ebb.sysusers DESTINATION lib/sysusers.d RENAME ebb.conf)
install(FILES packaging/50-ebb.rules DESTINATION ${CMAKE_INSTALL_DATADIR}/polkit-1/rules.d)
install(FILES systemd/slurm-user.conf packaging/helm/ebb/files/rbac.yaml packaging/ebb.schema.json
  packaging/ec2-iam-policy.json  DESTINATION ${CMAKE_INSTALL_DATADIR}/ebb)
install(DIRECTORY packaging/helm DESTINATION ${CMAKE_INSTALL_DATADIR}/ebb)
install(FILES packaging/completion/ebb.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME ebb)
install(FILES packaging/completion/_ebb DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
install(DIRECTORY config/ DESTINATION ${CMAKE_INSTALL_DATADIR}/ebb/examples USE_SOURCE_PERMISSIONS)
install(DIRECTORY packaging/monitoring DESTINATION ${CMAKE_INSTALL_DATADIR}/ebb PATTERN *_test.yaml EXCLUDE)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES README.md CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DOCDIR})

function(ebb_man_page name section source summary synopsis see)
  set(page ${PROJECT_BINARY_DIR}/${name}.${section})
  add_custom_command(OUTPUT ${page} DEPENDS ${source} packaging/man/page.awk VERBATIM
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    COMMAND awk -f packaging/man/page.awk -v name=${name} -v "summary=${summary}" -v "synopsis=${synopsis}"
      -v "see=${see}, and the pages in share/doc/ebb/docs." ${source} > ${page}.md
    COMMAND ${lowdown} -s -tman --out-no-smarty -M title=${name} -M section=${section}
      -M "source=ebb ${PROJECT_VERSION}" -o ${page} ${page}.md)
  add_custom_target(man${section} DEPENDS ${page})
  add_dependencies(ebb man${section})
  install(FILES ${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
endfunction()

find_program(lowdown lowdown)
if(lowdown)
  ebb_man_page(ebb 1 docs/commands.md "autoscaler for Dask and Slurm" "**ebb** *COMMAND* [*OPTION*]..."
    "**ebb.yaml**(5)")
  ebb_man_page(ebb.yaml 5 docs/policy.md "the policy of the ebb autoscaler" "*/etc/ebb/ebb.yaml*" "**ebb**(1)")
else()
  message(WARNING "Without lowdown, there are no man pages.")
endif()
