install(TARGETS ebb)
foreach(unit ebb.service ebb-worker@.service ebb-as@.service)
  # The units name /usr/bin/ebb, so that they also work as they stand.
  install(CODE "
    file(READ \"${PROJECT_SOURCE_DIR}/systemd/${unit}\" text)
    string(REPLACE /usr/bin/ebb \"\${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_BINDIR}/ebb\" text \"\${text}\")
    file(WRITE \"${PROJECT_BINARY_DIR}/units/${unit}\" \"\${text}\")")
  install(FILES "${PROJECT_BINARY_DIR}/units/${unit}" DESTINATION lib/systemd/system)
endforeach()
install(FILES packaging/ebb.sysusers DESTINATION lib/sysusers.d RENAME ebb.conf)
install(FILES packaging/50-ebb.rules DESTINATION ${CMAKE_INSTALL_DATADIR}/polkit-1/rules.d)
install(FILES systemd/slurm-user.conf packaging/rbac.yaml DESTINATION ${CMAKE_INSTALL_DATADIR}/ebb)
install(DIRECTORY config/ DESTINATION ${CMAKE_INSTALL_DATADIR}/ebb/examples USE_SOURCE_PERMISSIONS)
install(DIRECTORY docs/ DESTINATION ${CMAKE_INSTALL_DOCDIR})
