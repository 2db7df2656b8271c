; A gate may be running during an upgrade. Windows lets its file be renamed, but not overwritten or deleted.
!macro NSIS_HOOK_PREINSTALL
  System::Call "kernel32::GetTickCount() i .s"
  Exch $0
  Rename "$INSTDIR\countersign.exe" "$INSTDIR\countersign.$0.old"
  Rename "$INSTDIR\countersign-lite.exe" "$INSTDIR\countersign.lite.$0.old"
  Pop $0
  Delete "$INSTDIR\countersign.*.old"
  ClearErrors
!macroend

!macro NSIS_HOOK_PREUNINSTALL
  Delete "$INSTDIR\countersign.*.old"
!macroend
