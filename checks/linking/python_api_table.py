"""The names of Python's C API that only some versions export.

Written by scripts/generate_python_api_table.py from the interpreters' own symbol tables.
"""

MINORS = (9, 10, 11, 12, 13, 14, 15)

# By the minor versions that export them.
NAMES = {
    (9,): """
    PyAST_CompileEx PyAST_CompileObject PyAST_FromNode PyAST_FromNodeObject PyAST_Validate PyArena_AddPyObject
    PyArena_Free PyArena_Malloc PyArena_New PyFuture_FromAST PyFuture_FromASTObject PyLong_FromUnicode PyNode_AddChild
    PyNode_Compile PyNode_Free PyNode_ListTree PyNode_New PyOS_InitInterrupts PyParser_ASTFromFile
    PyParser_ASTFromFileObject PyParser_ASTFromString PyParser_ASTFromStringObject PyParser_ClearError
    PyParser_ParseFile PyParser_ParseFileFlags PyParser_ParseFileFlagsEx PyParser_ParseFileObject PyParser_ParseString
    PyParser_ParseStringFlags PyParser_ParseStringFlagsFilename PyParser_ParseStringFlagsFilenameEx
    PyParser_ParseStringObject PyParser_SetError PyParser_SimpleParseFile PyParser_SimpleParseFileFlags
    PyParser_SimpleParseString PyParser_SimpleParseStringFlags PyParser_SimpleParseStringFlagsFilename
    PyPegen_ASTFromFileObject PyPegen_ASTFromFilename PyPegen_ASTFromString PyPegen_ASTFromStringObject PySTEntry_Type
    PyST_GetScope PySymtable_Build PySymtable_BuildObject PySymtable_Free PyUnicode_AsUnicodeCopy PyUnicode_GetMax
    Py_SymtableString Py_SymtableStringObject Py_UNICODE_strcat Py_UNICODE_strchr Py_UNICODE_strcmp Py_UNICODE_strcpy
    Py_UNICODE_strlen Py_UNICODE_strncmp Py_UNICODE_strncpy Py_UNICODE_strrchr _PyAST_GetDocString _PyAST_Optimize
    _PyCodec_Forget _PyDict_Contains _PyDict_GetItemId _PyEval_EvalCodeWithName _PyGC_CollectIfEnabled
    _PyGC_CollectNoFail _PyGC_InitState _PyGILState_Reinit _PyGen_Send _PyInterpreterState_DeleteExceptMain
    _PyLong_FromNbIndexOrNbInt _PyLong_FromNbInt _PyLong_One _PyLong_Zero _PyNode_SizeOf _PyObject_HasAttrId
    _PyParser_Grammar _PyRuntimeState_ReInitThreads _PySignal_AfterFork _PyTime_Init _PyTraceMalloc_NewReference
    _Py_CheckRecursionLimit _Py_PyAtExit _Py_SymtableStringObjectFlags _Py_bit_length _Py_fopen
    """,
    (9, 10): """
    PyFrame_BlockPop PyFrame_BlockSetup PyUnicodeEncodeError_Create PyUnicodeTranslateError_Create PyUnicode_Encode
    PyUnicode_EncodeASCII PyUnicode_EncodeCharmap PyUnicode_EncodeDecimal PyUnicode_EncodeLatin1
    PyUnicode_EncodeRawUnicodeEscape PyUnicode_EncodeUTF16 PyUnicode_EncodeUTF32 PyUnicode_EncodeUTF7
    PyUnicode_EncodeUTF8 PyUnicode_EncodeUnicodeEscape PyUnicode_TransformDecimalToASCII PyUnicode_TranslateCharmap
    _PyComplex_FormatAdvancedWriter _PyEval_CallTracing _PyEval_GetAsyncGenFinalizer _PyEval_GetAsyncGenFirstiter
    _PyEval_GetCoroutineOriginTrackingDepth _PyEval_SetAsyncGenFinalizer _PyEval_SetAsyncGenFirstiter
    _PyEval_SetCoroutineOriginTrackingDepth _PyFloat_Pack2 _PyFloat_Pack4 _PyFloat_Pack8 _PyFloat_Unpack2
    _PyFloat_Unpack4 _PyFloat_Unpack8 _PyFrame_DebugMallocStats _PyHamtItems_Type _PyHamtKeys_Type _PyHamtValues_Type
    _PyHamt_ArrayNode_Type _PyHamt_BitmapNode_Type _PyHamt_CollisionNode_Type _PyHamt_Type _PyImport_FindExtensionObject
    _PyObject_GC_Calloc _PyObject_GC_Malloc _PySys_GetObjectId _PySys_SetObjectId _PyTime_AsTimeval_noraise
    _PyTrash_deposit_object _PyTrash_destroy_chain _Py_abspath _Py_get_387controlword _Py_isabs _Py_path_config
    _Py_set_387controlword
    """,
    (9, 10, 11): """
    PyCode_New PyCode_NewWithPosOnlyArgs PyToken_OneChar PyToken_ThreeChars PyToken_TwoChars PyUnicode_AsUnicode
    PyUnicode_AsUnicodeAndSize PyUnicode_FromUnicode _PyAccu_Accumulate _PyAccu_Destroy _PyAccu_Finish
    _PyAccu_FinishAsList _PyAccu_Init _PyBytesIOBuffer_Type _PyCode_GetExtra _PyCode_SetExtra _PyErr_TrySetFromCause
    _PyEval_RequestCodeExtraIndex _PyUnicode_AsUnicode _PyUnicode_Ready _Py_FatalError_TstateNULL _Py_GetAllocatedBlocks
    _Py_NewInterpreter _Py_PackageContext _Py_UnhandledKeyboardInterrupt _Py_dg_infinity _Py_dg_stdnan
    _Py_tracemalloc_config
    """,
    (9, 10, 11, 12): """
    PySymtable_Lookup Py_SetStandardStreamEncoding _PyArg_NoKwnames _PyArg_ParseStackAndKeywords_SizeT
    _PyArg_ParseStack_SizeT _PyArg_ParseTupleAndKeywordsFast_SizeT _PyArg_UnpackStack _PyArg_VaParseTupleAndKeywordsFast
    _PyArg_VaParseTupleAndKeywordsFast_SizeT _PyArgv_AsWstrList _PyAsyncGenAThrow_Type _PyAsyncGenWrappedValue_Type
    _PyBytes_FormatEx _PyBytes_FromHex _PyCodecInfo_GetIncrementalDecoder _PyCodecInfo_GetIncrementalEncoder
    _PyCodec_DecodeText _PyCodec_EncodeText _PyCodec_Lookup _PyCodec_LookupTextEncoding _PyCoroWrapper_Type
    _PyDebugAllocatorStats _PyDictView_Intersect _PyDictView_New _PyDict_CheckConsistency _PyDict_DebugMallocStats
    _PyDict_DelItemId _PyDict_GetItemIdWithError _PyDict_HasOnlyStringKeys _PyDict_MaybeUntrack _PyDict_Next
    _PyDict_SetItemId _PyErr_ChainExceptions _PyErr_ChainStackItem _PyErr_CheckSignals _PyErr_CheckSignalsTstate
    _PyErr_Display _PyErr_Fetch _PyErr_FormatFromCauseTstate _PyErr_GetExcInfo _PyErr_NoMemory _PyErr_NormalizeException
    _PyErr_Print _PyErr_Restore _PyErr_SetNone _PyErr_WriteUnraisableMsg _PyEval_GetBuiltinId _PyEval_GetSwitchInterval
    _PyEval_SetSwitchInterval _PyEval_SetTrace _PyEval_SignalAsyncExc _PyEval_SignalReceived _PyFloat_DebugMallocStats
    _PyFloat_FormatAdvancedWriter _PyGILState_GetInterpreterStateUnsafe _PyGen_Finalize _PyImport_AcquireLock
    _PyImport_FixupBuiltin _PyImport_FixupExtensionObject _PyImport_GetModuleId _PyImport_IsInitialized
    _PyImport_ReleaseLock _PyInterpreterID_LookUp _PyInterpreterID_New _PyInterpreterID_Type _PyInterpreterState_Enable
    _PyInterpreterState_GetConfig _PyInterpreterState_GetMainModule _PyList_DebugMallocStats _PyLong_AsInt
    _PyLong_FormatAdvancedWriter _PyLong_FormatBytesWriter _PyLong_FormatWriter _PyLong_FromBytes _PyLong_FromUid
    _PyManagedBuffer_Type _PyMem_GetAllocatorName _PyMem_RawStrdup _PyMem_RawWcsdup _PyMem_SetDefaultAllocator
    _PyMem_SetupAllocators _PyMethodWrapper_Type _PyModuleSpec_IsInitializing _PyModule_Clear _PyModule_ClearDict
    _PyModule_CreateInitialized _PyNamespace_Type _PyOS_InterruptOccurred _PyOS_URandom _PyObject_Call
    _PyObject_CallMethodIdObjArgs _PyObject_CallMethodId_SizeT _PyObject_Call_Prepend _PyObject_CheckConsistency
    _PyObject_DebugTypeStats _PyObject_FastCallDictTstate _PyObject_IsAbstract _PyObject_LookupAttr
    _PyObject_LookupAttrId _PyObject_NextNotImplemented _PyObject_RealIsInstance _PyObject_RealIsSubclass
    _PyObject_SetAttrId _PyRuntimeState_Fini _PyRuntimeState_Init _PyRuntime_Finalize _PyRuntime_Initialize
    _PySequence_BytesToCharpArray _PySequence_IterSearch _PyThreadState_DeleteCurrent _PyThreadState_DeleteExcept
    _PyThreadState_Swap _PyThreadState_UncheckedGet _PyThread_at_fork_reinit _PyTime_AsNanosecondsObject
    _PyTime_AsSecondsDouble _PyTime_FromNanoseconds _PyTime_FromNanosecondsObject _PyTime_FromTimespec
    _PyTime_FromTimeval _PyTime_GetMonotonicClock _PyTime_GetMonotonicClockWithInfo _PyTime_GetPerfCounter
    _PyTime_GetPerfCounterWithInfo _PyTime_GetSystemClock _PyTime_GetSystemClockWithInfo _PyTime_MulDiv _PyTrash_begin
    _PyTrash_end _PyTuple_DebugMallocStats _PyTuple_MaybeUntrack _PyType_CalculateMetaclass _PyType_CheckConsistency
    _PyType_GetDocFromInternalDoc _PyType_GetTextSignatureFromInternalDoc _PyType_LookupId
    _PyUnicodeTranslateError_Create _PyUnicode_AsASCIIString _PyUnicode_AsLatin1String
    _PyUnicode_DecodeRawUnicodeEscapeStateful _PyUnicode_DecodeUnicodeEscapeStateful _PyUnicode_EQ
    _PyUnicode_EncodeCharmap _PyUnicode_EncodeUTF7 _PyUnicode_EqualToASCIIId _PyUnicode_FastCopyCharacters
    _PyUnicode_FastFill _PyUnicode_FindMaxChar _PyUnicode_FormatAdvancedWriter _PyUnicode_FormatLong
    _PyUnicode_FromASCII _PyUnicode_InsertThousandsGrouping _PyUnicode_IsCaseIgnorable _PyUnicode_IsCased
    _PyUnicode_ToFoldedFull _PyUnicode_ToLowerFull _PyUnicode_ToTitleFull _PyUnicode_ToUpperFull _PyUnicode_XStrip
    _PyWeakref_GetWeakrefCount _PyWideStringList_AsList _PyWideStringList_Clear _PyWideStringList_Copy
    _PyWideStringList_Extend _Py_ClearArgcArgv _Py_ClearStandardStreamEncoding _Py_CoerceLegacyLocale
    _Py_EncodeLocaleRaw _Py_FatalErrorFormat _Py_FreeCharPArray _Py_GetEnv _Py_GetForceASCII _Py_GetLocaleconvNumeric
    _Py_HandleSystemExit _Py_HashPointer _Py_HashPointerRaw _Py_IsCoreInitialized _Py_IsFinalizing
    _Py_IsLocaleCoercionTarget _Py_LegacyLocaleDetected _Py_PreInitializeFromConfig _Py_PreInitializeFromPyArgv
    _Py_ResetForceASCII _Py_SetProgramFullPath _Py_Sigset_Converter _Py_SourceAsString _Py_VaBuildStack
    _Py_VaBuildStack_SizeT _Py_add_one_to_index_C _Py_add_one_to_index_F _Py_device_encoding _Py_dg_dtoa _Py_dg_freedtoa
    _Py_dg_strtod _Py_get_blocking _Py_get_env_flag _Py_get_inheritable _Py_get_xoption _Py_gitidentifier _Py_gitversion
    _Py_parse_inf_or_nan _Py_read _Py_set_blocking _Py_str_to_int _Py_strhex_bytes _Py_strhex_with_sep
    _Py_string_to_number_with_underscores _Py_wfopen _Py_wgetcwd _Py_wreadlink _Py_wrealpath
    """,
    (9, 10, 11, 12, 13): """
    _PyBytes_DecodeEscape _PyBytes_Join _PyCrossInterpreterData_Lookup _PyCrossInterpreterData_NewObject
    _PyCrossInterpreterData_RegisterClass _PyCrossInterpreterData_Release _PyInterpreterState_IDInitref
    _PyObject_CheckCrossInterpreterData _PyObject_GetCrossInterpreterData _PyUnicode_DecodeUnicodeEscapeInternal
    _Py_HashBytes _Py_fopen_obj
    """,
    (9, 10, 11, 12, 13, 14): """
    _PyByteArray_empty_string _PyBytesWriter_Alloc _PyBytesWriter_Dealloc _PyBytesWriter_Finish _PyBytesWriter_Init
    _PyBytesWriter_Prepare _PyBytesWriter_Resize _PyBytesWriter_WriteBytes _PyCode_ConstantKey _PyDict_MergeEx
    _PyObject_Dump
    """,
    (9, 10, 11, 12, 13, 15): """
    _Py_InitializeMain
    """,
    (9, 10, 11, 12, 15): """
    _PyErr_GetTopmostException _PyErr_SetObject _PyFunction_Vectorcall _PyImport_SetModuleString _PyObject_HasLen
    _PyUnicode_IsXidContinue _PyUnicode_IsXidStart
    """,
    (9, 10, 13, 14, 15): """
    _PyTrash_thread_deposit_object _PyTrash_thread_destroy_chain
    """,
    (9, 11, 12): """
    _Py_DecodeUTF8Ex _Py_DecodeUTF8_surrogateescape _Py_EncodeUTF8Ex
    """,
    (9, 15): """
    _Py_Mangle
    """,
    (10,): """
    _PyType_GetModuleByDef
    """,
    (10, 11): """
    _PyStructSequence_InitType
    """,
    (10, 11, 12): """
    _PyDict_ContainsId _PyDict_Contains_KnownHash _PyRun_AnyFileObject _PyRun_InteractiveLoopObject
    _PyRun_SimpleFileObject _PyThread_CurrentExceptions _PyTrash_cond _PyUnicode_WideCharString_Converter
    _PyUnicode_WideCharString_Opt_Converter _Py_DumpExtensionModules _Py_FdIsInteractive _Py_GetLocaleEncoding
    _Py_GetLocaleEncodingObject
    """,
    (10, 11, 12, 13): """
    _PyImport_GetModuleAttr _PyImport_GetModuleAttrString _PyInterpreterState_GetConfigCopy
    _PyInterpreterState_SetConfig
    """,
    (10, 11, 12, 13, 14, 15): """
    PyAIter_Check PyCFunction_New PyCodec_Unregister PyDescr_IsData PyErr_RangedSyntaxLocationObject
    PyErr_SetInterruptEx PyExc_EncodingWarning PyGC_Disable PyGC_Enable PyGC_IsEnabled PyIter_Send PyModule_AddObjectRef
    PyObject_GetAIter Py_Is Py_IsFalse Py_IsNone Py_IsTrue Py_NewRef Py_XNewRef _PyAST_Compile _PyArena_AddPyObject
    _PyArena_Free _PyArena_Malloc _PyArena_New _PyConfig_AsDict _PyConfig_FromDict _PyErr_ProgramDecodedTextObject
    _PyLong_FileDescriptor_Converter _PyNumber_Index _Py_DecRef _Py_IncRef _Py_UTF8_Edit_Cost _Py_closerange
    """,
    (11,): """
    _PyThreadState_SetCurrent
    """,
    (11, 12): """
    _PyCode_New _PyCode_Validate _PyDict_GetItemWithError _PyErr_SetHandledException _PyErr_StackItemToExcInfoTuple
    _PyModule_Add _PyObject_FastCall _PyObject_LookupSpecialId _PyTime_Add _PyTime_AsNanoseconds
    _PyTraceBack_Print_Indented _Py_DumpASCII _Py_DumpDecimal _Py_DumpHexadecimal _Py_DumpTraceback
    _Py_DumpTracebackThreads _Py_HasFileSystemDefaultEncodeErrors _Py_WriteIndent _Py_WriteIndentedMargin
    """,
    (11, 12, 13): """
    _PyArg_UnpackKeywordsWithVararg _PySys_GetAttr
    """,
    (11, 12, 13, 14, 15): """
    PyCode_Addr2Location PyCode_GetCellvars PyCode_GetCode PyCode_GetFreevars PyCode_GetVarnames
    PyErr_GetHandledException PyErr_SetHandledException PyExc_BaseExceptionGroup PyFloat_Pack2 PyFloat_Pack4
    PyFloat_Pack8 PyFloat_Unpack2 PyFloat_Unpack4 PyFloat_Unpack8 PyFrame_GetBuiltins PyFrame_GetGenerator
    PyFrame_GetGlobals PyFrame_GetLasti PyFrame_GetLocals PyObject_CallOneArg PyObject_Vectorcall
    PyStructSequence_UnnamedField PyThreadState_EnterTracing PyThreadState_LeaveTracing PyType_GetModuleByDef
    PyType_GetName PyType_GetQualName PyType_SUPPORTS_WEAKREFS PyVectorcall_Function Py_GETENV Py_Version _PyBytes_Find
    _PyBytes_Repeat _PyBytes_ReverseFind _PyDeadline_Get _PyDeadline_Init _PyEval_GetBuiltin _PyFrame_IsEntryFrame
    _PyImport_FrozenBootstrap _PyImport_FrozenStdlib _PyImport_FrozenTest _PyObject_CallMethod _PyObject_GetState
    _PyPathConfig_ClearGlobal _PyStructSequence_NewType _PyTime_AsTimespec_clamp _PyTime_AsTimeval_clamp
    _PyUnicode_Equal _Py_FatalRefcountErrorFunc _Py_Get_Getpath_CodeObject _Py_UniversalNewlineFgetsWithSize
    _Py_normpath
    """,
    (11, 12, 15): """
    _PyErr_GetHandledException _PyTraceBack_FromFrame
    """,
    (12,): """
    _PyBufferWrapper_Type _PyErr_DisplayException _PyExc_PrepReraiseStar
    _PyImport_CheckSubinterpIncompatibleExtensionAllowed _PyInterpreterState_HasFeature _PyObject_ClearManagedDict
    _PyObject_VisitManagedDict _PySys_Audit _PySys_SetAttr _PyThreadState_Bind _PyTime_FromMicrosecondsClamp
    _PyTraceMalloc_ClearTraces _PyTraceMalloc_GetMemory _PyTraceMalloc_GetObjectTraceback
    _PyTraceMalloc_GetTracebackLimit _PyTraceMalloc_GetTracedMemory _PyTraceMalloc_GetTraces _PyTraceMalloc_Init
    _PyTraceMalloc_IsTracing _PyTraceMalloc_ResetPeak _PyTraceMalloc_Start _PyTraceMalloc_Stop _Py_AtExit
    """,
    (12, 13): """
    _PyCrossInterpreterData_Clear _PyCrossInterpreterData_Init _PyCrossInterpreterData_InitWithSize
    _PyCrossInterpreterData_ReleaseAndRawFree _PyCrossInterpreterData_UnregisterClass
    """,
    (12, 13, 14): """
    _PySys_GetOptionalAttr _PySys_GetOptionalAttrString _PySys_GetRequiredAttr _PySys_GetRequiredAttrString
    """,
    (12, 13, 14, 15): """
    PyCode_AddWatcher PyCode_ClearWatcher PyDict_AddWatcher PyDict_ClearWatcher PyDict_Unwatch PyDict_Watch
    PyErr_DisplayException PyErr_GetRaisedException PyErr_SetRaisedException PyEval_SetProfileAllThreads
    PyEval_SetTraceAllThreads PyException_GetArgs PyException_SetArgs PyFrame_GetVar PyFrame_GetVarString
    PyFunction_AddWatcher PyFunction_ClearWatcher PyFunction_SetVectorcall PyGen_GetCode PyObject_GetItemData
    PyObject_GetTypeData PyType_AddWatcher PyType_ClearWatcher PyType_FromMetaclass PyType_GetDict
    PyType_GetTypeDataSize PyType_Unwatch PyType_Watch PyUnstable_Code_GetExtra PyUnstable_Code_New
    PyUnstable_Code_NewWithPosOnlyArgs PyUnstable_Code_SetExtra PyUnstable_Eval_RequestCodeExtraIndex
    PyUnstable_Exc_PrepReraiseStar PyUnstable_GC_VisitObjects PyUnstable_InterpreterFrame_GetCode
    PyUnstable_InterpreterFrame_GetLasti PyUnstable_InterpreterFrame_GetLine PyUnstable_Long_CompactValue
    PyUnstable_Long_IsCompact PyUnstable_Object_GC_NewWithExtraData PyUnstable_PerfMapState_Fini
    PyUnstable_PerfMapState_Init PyUnstable_Type_AssignVersionTag PyUnstable_WritePerfMapEntry PyVectorcall_NARGS
    Py_NewInterpreterFromConfig _PyCompile_Assemble _PyCompile_CodeGen _PyCompile_OptimizeCfg _PyErr_ChainExceptions1
    _PyErr_SetFromPyStatus _PyErr_SetLocaleString _PyEval_MakePendingCalls _PyImport_ClearExtension
    _PyInterpreterState_IsRunningMain _PyInterpreterState_SetNotRunningMain _PyInterpreterState_SetRunningMain
    _PyLong_FromDigits _PyThreadState_GetCurrent _PyThreadState_New _PyToken_OneChar _PyToken_ThreeChars
    _PyToken_TwoChars _PyType_GetDict _PyUnicode_InternImmortal _PyUnicode_InternInPlace _PyUnicode_InternMortal
    _Py_IsInterpreterFinalizing _Py_NewReferenceNoTotal _Py_hashtable_len _Py_trampoline_func_end
    _Py_trampoline_func_start
    """,
    (12, 15): """
    _PyExc_CreateExceptionGroup _PyException_AddNote
    """,
    (13,): """
    PyUnstable_InterpreterState_GetMainModule _PyCompile_OpcodeHasArg _PyCompile_OpcodeHasConst _PyCompile_OpcodeHasExc
    _PyCompile_OpcodeHasFree _PyCompile_OpcodeHasJump _PyCompile_OpcodeHasLocal _PyCompile_OpcodeHasName
    _PyCompile_OpcodeIsValid _PyCrossInterpreterData_Free _PyCrossInterpreterData_New _PyEval_UnpackIterable
    _PyInterpreterState_FailIfRunningMain _PyList_FromArraySteal _PyOptimizer_NewCounter _PyOptimizer_NewUOpOptimizer
    _PyType_GetModuleByDef2 _PyType_GetModuleByDef3 _PyXI_ApplyCapturedException _PyXI_ApplyError _PyXI_ApplyNamespace
    _PyXI_ClearExcInfo _PyXI_FillNamespaceFromDict _PyXI_FreeNamespace _PyXI_HasCapturedException _PyXI_InitExcInfo
    _PyXI_NamespaceFromNames _Py_GetOptimizer _Py_SetTier2Optimizer
    """,
    (13, 14): """
    _PyDict_LoadGlobal _PyGen_yf _PyLong_Add _PyLong_Multiply _PyLong_Subtract _PyObject_SetManagedDict _PyTime_AsLong
    _PyTime_FromLong
    """,
    (13, 14, 15): """
    PyCriticalSection2_Begin PyCriticalSection2_End PyCriticalSection_Begin PyCriticalSection_End PyDict_ContainsString
    PyDict_GetItemRef PyDict_GetItemStringRef PyDict_Pop PyDict_PopString PyDict_SetDefaultRef PyErr_FormatUnraisable
    PyEval_GetFrameBuiltins PyEval_GetFrameGlobals PyEval_GetFrameLocals PyEvent_Wait PyEvent_WaitTimed
    PyExc_InterpreterError PyExc_InterpreterNotFoundError PyExc_PythonFinalizationError PyFrameLocalsProxy_Type
    PyImport_AddModuleRef PyList_Clear PyList_Extend PyList_GetItemRef PyLong_AsInt PyLong_AsNativeBytes
    PyLong_FromNativeBytes PyLong_FromUnsignedNativeBytes PyMapping_GetOptionalItem PyMapping_GetOptionalItemString
    PyMapping_HasKeyStringWithError PyMapping_HasKeyWithError PyModule_Add PyMonitoring_EnterScope
    PyMonitoring_ExitScope PyMutex_Lock PyMutex_Unlock PyObject_ClearManagedDict PyObject_DelAttr PyObject_DelAttrString
    PyObject_GenericHash PyObject_GetOptionalAttr PyObject_GetOptionalAttrString PyObject_HasAttrStringWithError
    PyObject_HasAttrWithError PyObject_VisitManagedDict PyRefTracer_GetTracer PyRefTracer_SetTracer PySignal_SetWakeupFd
    PySys_AuditTuple PyThreadState_GetUnchecked PyThread_ParseTimeoutArg PyThread_acquire_lock_timed_with_retries
    PyThread_detach_thread PyThread_get_thread_ident_ex PyThread_join_thread PyThread_start_joinable_thread
    PyTime_AsSecondsDouble PyTime_Monotonic PyTime_MonotonicRaw PyTime_PerfCounter PyTime_PerfCounterRaw PyTime_Time
    PyTime_TimeRaw PyType_GetFullyQualifiedName PyType_GetModuleName PyUnicode_EqualToUTF8 PyUnicode_EqualToUTF8AndSize
    PyUnstable_AtExit PyUnstable_CopyPerfMapFile PyUnstable_ExecutableKinds PyUnstable_Object_ClearWeakRefsNoCallbacks
    PyUnstable_PerfTrampoline_CompileCode PyUnstable_PerfTrampoline_SetPersistAfterFork PyWeakref_GetRef Py_GetConstant
    Py_GetConstantBorrowed Py_HashPointer Py_IsFinalizing _PyBuffer_ReleaseInInterpreter
    _PyBuffer_ReleaseInInterpreterAndRawFree _PyCapsule_SetTraverse _PyCompile_CleanDoc
    _PyCompile_GetBinaryIntrinsicName _PyCompile_GetUnaryIntrinsicName _PyCoro_GetAwaitableIter
    _PyCriticalSection2_BeginSlow _PyCriticalSection_BeginSlow _PyCriticalSection_Resume _PyCriticalSection_SuspendAll
    _PyDict_FromItems _PyDict_GetItemRef_KnownHash_LockHeld _PyDict_SetItem_KnownHash_LockHeld _PyDict_SetItem_Take2
    _PyEvalFramePushAndInit _PyEval_BinaryOps _PyEval_CheckExceptStarTypeValid _PyEval_CheckExceptTypeValid
    _PyEval_ConversionFuncs _PyEval_ExceptionGroupMatch _PyEval_FormatAwaitableError _PyEval_FormatExcCheckArg
    _PyEval_FormatExcUnbound _PyEval_FormatKwargsError _PyEval_FrameClearAndPop _PyEval_MatchClass _PyEval_MatchKeys
    _PyEval_MonitorRaise _PyEval_NoToolsForUnwind _PyEvent_IsSet _PyEvent_Notify _PyExc_IncompleteInputError
    _PyFloat_ExactDealloc _PyFunction_SetVersion _PyInstructionSequence_New _PyInterpreterConfig_AsDict
    _PyInterpreterConfig_InitFromDict _PyInterpreterConfig_InitFromState _PyInterpreterConfig_UpdateFromDict
    _PyInterpreterState_GetWhence _PyInterpreterState_IsReady _PyInterpreterState_LookUpIDObject _PyInterpreterState_New
    _PyInterpreterState_ObjectToID _PyIntrinsics_BinaryFunctions _PyIntrinsics_UnaryFunctions
    _PyList_AppendTakeRefListResize _PyMonitoring_FireBranchEvent _PyMonitoring_FireCRaiseEvent
    _PyMonitoring_FireCReturnEvent _PyMonitoring_FireCallEvent _PyMonitoring_FireExceptionHandledEvent
    _PyMonitoring_FireJumpEvent _PyMonitoring_FireLineEvent _PyMonitoring_FirePyResumeEvent
    _PyMonitoring_FirePyReturnEvent _PyMonitoring_FirePyStartEvent _PyMonitoring_FirePyThrowEvent
    _PyMonitoring_FirePyUnwindEvent _PyMonitoring_FirePyYieldEvent _PyMonitoring_FireRaiseEvent
    _PyMonitoring_FireReraiseEvent _PyMonitoring_FireStopIterationEvent _PyOnceFlag_CallOnceSlow _PyOptimizer_Optimize
    _PyParkingLot_AfterFork _PyParkingLot_Park _PyParkingLot_Unpark _PyParkingLot_UnparkAll _PyRWMutex_Lock
    _PyRWMutex_RLock _PyRWMutex_RUnlock _PyRWMutex_Unlock _PyRecursiveMutex_IsLockedByCurrentThread
    _PyRecursiveMutex_Lock _PyRecursiveMutex_Unlock _PySemaphore_Destroy _PySemaphore_Init _PySemaphore_Wait
    _PySemaphore_Wakeup _PySeqLock_AbandonWrite _PySeqLock_AfterFork _PySeqLock_BeginRead _PySeqLock_EndRead
    _PySeqLock_LockWrite _PySeqLock_UnlockWrite _PySet_Contains _PySet_NextEntryRef _PyStaticType_InitForExtension
    _PySuper_Lookup _PyThreadState_NewBound _PyThreadState_PopFrame _PyTime_MonotonicWithInfo _PyTuple_FromArraySteal
    _PyType_AllocNoTrack _PyType_LookupRef _PyUnicode_AsUTF8NoNUL _PyUnicode_ExactDealloc _PyUnion_Type
    _PyWeakref_IsDead _PyXI_EndInterpreter _PyXI_Enter _PyXI_ExcInfoAsObject _PyXI_Exit _PyXI_FormatExcInfo
    _PyXI_NewInterpreter _Py_Executor_DependsOn _Py_Executors_InvalidateAll _Py_Executors_InvalidateDependency
    _Py_GetExecutor _Py_HandlePending _Py_IsValidFD _Py_MakeCoro _Py_ResurrectReference _Py_SetRefcnt _Py_union_type_or
    _Py_uop_symbols_test
    """,
    (14,): """
    _PyTuple_FromArray _PyType_GetBaseByToken_Borrow
    """,
    (14, 15): """
    PyBytes_Join PyConfig_Get PyConfig_GetInt PyConfig_Names PyConfig_Set PyContext_AddWatcher PyContext_ClearWatcher
    PyCriticalSection2_BeginMutex PyCriticalSection_BeginMutex PyImport_ImportModuleAttr PyImport_ImportModuleAttrString
    PyInitConfig_AddModule PyInitConfig_Create PyInitConfig_Free PyInitConfig_FreeStrList PyInitConfig_GetError
    PyInitConfig_GetExitCode PyInitConfig_GetInt PyInitConfig_GetStr PyInitConfig_GetStrList PyInitConfig_HasOption
    PyInitConfig_SetInt PyInitConfig_SetStr PyInitConfig_SetStrList PyIter_NextItem PyLongWriter_Create
    PyLongWriter_Discard PyLongWriter_Finish PyLong_AsInt32 PyLong_AsInt64 PyLong_AsUInt32 PyLong_AsUInt64 PyLong_Export
    PyLong_FreeExport PyLong_FromInt32 PyLong_FromInt64 PyLong_FromUInt32 PyLong_FromUInt64 PyLong_GetNativeLayout
    PyLong_GetSign PyLong_IsNegative PyLong_IsPositive PyLong_IsZero PyMutex_IsLocked PyType_Freeze
    PyType_GetBaseByToken PyUnicodeWriter_Create PyUnicodeWriter_DecodeUTF8Stateful PyUnicodeWriter_Discard
    PyUnicodeWriter_Finish PyUnicodeWriter_Format PyUnicodeWriter_WriteASCII PyUnicodeWriter_WriteChar
    PyUnicodeWriter_WriteRepr PyUnicodeWriter_WriteStr PyUnicodeWriter_WriteSubstring PyUnicodeWriter_WriteUCS4
    PyUnicodeWriter_WriteUTF8 PyUnicodeWriter_WriteWideChar PyUnicode_DATA PyUnicode_Equal PyUnicode_KIND
    PyUnstable_EnableTryIncRef PyUnstable_IsImmortal PyUnstable_Object_EnableDeferredRefcount
    PyUnstable_Object_IsUniqueReferencedTemporary PyUnstable_Object_IsUniquelyReferenced
    PyUnstable_ThreadState_ResetStackProtection PyUnstable_ThreadState_SetStackProtection PyUnstable_TryIncRef
    PyWeakref_IsDead Py_HashBuffer Py_InitializeFromInitConfig Py_PACK_FULL_VERSION Py_PACK_VERSION Py_REFCNT Py_TYPE
    Py_fclose Py_fopen _PyBytes_FromData _PyBytes_FromXIData _PyBytes_GetData _PyBytes_GetXIData
    _PyBytes_GetXIDataWrapped _PyCode_CheckNoExternalState _PyCode_CheckNoInternalState _PyCode_CheckPureFunction
    _PyCode_FromXIData _PyCode_GetPureScriptXIData _PyCode_GetScriptXIData _PyCode_GetVarCounts _PyCode_GetXIData
    _PyCode_ReturnsOnlyNone _PyCode_SetUnboundVarCounts _PyCode_VerifyStateless _PyDict_LoadGlobalStackRef
    _PyDict_SendEvent _PyDumpExecutors _PyErr_FormatNote _PyErr_FormatV _PyErr_GetRaisedException
    _PyErr_SetInterpreterAlreadyRunning _PyErr_SetRaisedException _PyEval_GetANext _PyEval_GetAwaitable
    _PyEval_ImportFrom _PyEval_ImportName _PyEval_LoadGlobalStackRef _PyEval_LoadName _PyEval_SpecialMethodCanSuggest
    _PyEval_StartTheWorld _PyEval_StopTheWorld _PyEval_UnpackIterableStackRef _PyFunction_FromXIData
    _PyFunction_GetXIData _PyFunction_VerifyStateless _PyInterpolation_Build _PyInterpreterState_Main
    _PyList_AsTupleAndClear _PyList_FromStackRefStealOnSuccess _PyList_SliceSubscript _PyLong_ExactDealloc
    _PyLong_UInt16_Converter _PyLong_UInt32_Converter _PyLong_UInt64_Converter _PyLong_UInt8_Converter
    _PyMarshal_GetXIData _PyMarshal_ReadObjectFromXIData _PyMonitoring_FireBranchLeftEvent
    _PyMonitoring_FireBranchRightEvent _PyMutex_LockTimed _PyObjectArray_Free _PyObjectArray_FromStackRefArray
    _PyObject_CheckXIData _PyObject_GetXIData _PyObject_GetXIDataNoFallback _PyObject_LookupSpecialMethod
    _PyObject_MaybeCallSpecialNoArgs _PyObject_MaybeCallSpecialOneArg _PyPickle_GetXIData _PyPickle_LoadFromXIData
    _PySet_AddTakeRef _PyStaticType_GetBuiltins _PyTemplate_Build _PyTuple_FromStackRefStealOnSuccess
    _PyType_GetSlotWrapperNames _PyType_NewManagedObject _PyType_SetVersion _PyXIData_Clear
    _PyXIData_FormatNotShareableError _PyXIData_Free _PyXIData_GetNotShareableErrorType _PyXIData_Init
    _PyXIData_InitWithSize _PyXIData_Lookup _PyXIData_New _PyXIData_NewObject _PyXIData_RegisterClass _PyXIData_Release
    _PyXIData_ReleaseAndRawFree _PyXIData_SetNotShareableError _PyXIData_UnregisterClass _PyXI_ClearResult
    _PyXI_FreeExcInfo _PyXI_FreeFailure _PyXI_FreeSession _PyXI_GetFailureCode _PyXI_GetMainNamespace _PyXI_GetPreserved
    _PyXI_InitFailure _PyXI_InitFailureUTF8 _PyXI_NewExcInfo _PyXI_NewFailure _PyXI_NewSession _PyXI_Preserve
    _PyXI_UnwrapNotShareableError _Py_Check_ArgsIterable _Py_DumpStack _Py_Executors_InvalidateCold _Py_ForgetReference
    _Py_FunctionAttributeOffsets _Py_InitCleanup _Py_InitDumpStack _Py_InitializeRecursionLimits
    _Py_LoadAttr_StackRefSteal _Py_ReachedRecursionLimitWithMargin _Py_SetImmortal _Py_SetImmortalUntracked
    _Py_SpecialMethods _Py_cr_diff _Py_cr_prod _Py_cr_quot _Py_cr_sum _Py_rc_diff _Py_rc_quot
    """,
    (15,): """
    PyABIInfo_Check PyArg_ParseArray PyArg_ParseArrayAndKeywords PyBytesWriter_Create PyBytesWriter_Discard
    PyBytesWriter_Finish PyBytesWriter_FinishWithPointer PyBytesWriter_FinishWithSize PyBytesWriter_Format
    PyBytesWriter_GetData PyBytesWriter_GetSize PyBytesWriter_Grow PyBytesWriter_GrowAndUpdatePointer
    PyBytesWriter_Resize PyBytesWriter_WriteBytes PyExc_ImportCycleError PyFrozenDict_New PyFrozenDict_Type
    PyImport_CreateModuleFromInitfunc PyImport_GetLazyImportsFilter PyImport_GetLazyImportsMode
    PyImport_SetLazyImportsFilter PyImport_SetLazyImportsMode PyInterpreterGuard_Close PyInterpreterGuard_FromCurrent
    PyInterpreterGuard_FromView PyInterpreterView_Close PyInterpreterView_FromCurrent PyInterpreterView_FromMain
    PyLazyImport_Type PyModule_Exec PyModule_FromSlotsAndSpec PyModule_GetStateSize PyModule_GetState_DuringGC
    PyModule_GetToken PyModule_GetToken_DuringGC PyObject_Dump PyObject_GetItemData_DuringGC
    PyObject_GetTypeData_DuringGC PySentinel_New PySentinel_Type PySys_GetAttr PySys_GetAttrString PySys_GetOptionalAttr
    PySys_GetOptionalAttrString PyThreadState_Ensure PyThreadState_EnsureFromView PyThreadState_Release
    PyTuple_FromArray PyType_FromSlots PyType_GetBaseByToken_DuringGC PyType_GetModuleByToken
    PyType_GetModuleByToken_DuringGC PyType_GetModuleState_DuringGC PyType_GetModule_DuringGC PyUnstable_DumpTraceback
    PyUnstable_DumpTracebackThreads PyUnstable_SetImmortal Py_IS_TYPE Py_SET_SIZE Py_SIZE _PyAsyncGenASend_Send
    _PyAsyncGenValueWrapperNew _PyBuildSlice_ConsumeRefs _PyBytesWriter_CreateByteArray
    _PyCallMethodDescriptorFastWithKeywords_StackRef _PyCallMethodDescriptorFast_StackRef _PyCode_Deinstrument
    _PyCode_InitAddressRange _PyCompactLong_Add _PyCompactLong_Multiply _PyCompactLong_Subtract _PyContext_Enter
    _PyContext_Exit _PyCoro_ComputeOrigin _PyDictKeys_GetVersionForCurrentState _PyDictKeys_StringLookup
    _PyDictKeys_StringLookupAndVersion _PyDictKeys_StringLookupSplit _PyDict_CopyAsDict
    _PyDict_DelItem_KnownHash_LockHeld _PyDict_GetItemRef_KnownHash _PyDict_GetKeysVersionForCurrentState
    _PyDict_InsertSplitValue _PyDict_LookupIndex _PyDict_LookupIndexAndValue _PyDict_MergeUniq _PyDict_SetItem_LockHeld
    _PyDict_SetItem_Take2_KnownHash _PyDict_StoreSubscript _PyDict_Subscript _PyDict_SubscriptKnownHash
    _PyErr_EmitSyntaxWarning _PyEvalFramePushAndInit_Ex _PyEval_GetIter _PyEval_LazyImportFrom _PyEval_LazyImportName
    _PyEval_RaiseAsyncExc _PyEval_UnpackIndices _PyExecutor_ClearExit _PyForIter_VirtualIteratorNext
    _PyFrame_ClearExceptCode _PyFrame_ClearLocals _PyFrame_MakeAndSetFrameObject _PyFrame_New_NoTrack
    _PyFunction_GetVersionForCurrentState _PyGC_VisitFrameStack _PyGC_VisitStackRef _PyImport_LoadLazyImportTstate
    _PyInstrumentation_DISABLE _PyInstrumentation_MISSING _PyInterpreterGuard_GetInterpreter
    _PyInterpreterState_GuardCountdown _PyInterpreterState_IsSpecializationEnabled
    _PyInterpreterState_SetEvalFrameAllowSpecialization _PyIter_Send _PyJIT_AddressInJitCode _PyJIT_Entry
    _PyJit_EnterExecutorShouldStopTracing _PyJit_FinalizeTracing _PyJit_TryInitializeTracing
    _PyJit_translate_single_bytecode_to_trace _PyLazyImport_New _PyLazyImport_Reify _PyLineTable_NextAddressRange
    _PyList_BinarySlice _PyList_Concat _PyList_GetItemRef _PyMapping_GetOptionalItem2 _PyNumber_InPlacePowerNoMod
    _PyNumber_PowerNoMod _PyObjectDict_SetItem _PyObject_GetAttrStackRef _PyObject_SetAttributeErrorContext
    _PyObject_VisitType _PyOpcode_Caches _PyOpcode_Deopt _PyOpcode_OpName _PyOpcode_RecordEntries
    _PyOpcode_RecordFunctions _PyOpcode_RecordSlotMaps _PyOpcode_RecordTransformValue _PyOpcode_opcode_metadata
    _PySlotIterator_Init _PySlotIterator_InitLegacy _PySlotIterator_Next _PySlotIterator_Rewind _PySlotIterator_SawSlot
    _PySlot_names _PyStack_UnpackDict _PyStack_UnpackDict_Free _PyStack_UnpackDict_FreeNoDecRef _PyStaticType_GetState
    _PyStolenTuple_Free _PyThreadState_PushFrame _PyTuple_BinarySlice _PyTuple_Concat _PyTuple_FromPair
    _PyTuple_FromPairSteal _PyType_CacheInitForSpecialization _PyType_InitSubclasses _PyType_LookupRefAndVersion
    _PyType_LookupSubclasses _PyUnicode_BinarySlice _Py_BuildMap_StackRefSteal _Py_BuildString_StackRefSteal
    _Py_BuiltinCallFastWithKeywords_StackRef _Py_BuiltinCallFast_StackRef _Py_CalculateSuggestions
    _Py_CallBuiltinClass_StackRef _Py_CheckRecursiveCallPy _Py_ClearExecutorDeletionList _Py_ExecutorDetach
    _Py_GetBaseCodeUnit _Py_GetBuiltWithAssert _Py_GetStdlibDir _Py_INTERPRETER_TRAMPOLINE_INSTRUCTIONS_PTR
    _Py_Instrument _Py_IsPrivateName _Py_ReachedRecursionLimit _Py_Specialize_BinaryOp _Py_Specialize_Call
    _Py_Specialize_CallFunctionEx _Py_Specialize_CallKw _Py_Specialize_CompareOp _Py_Specialize_ContainsOp
    _Py_Specialize_ForIter _Py_Specialize_GetIter _Py_Specialize_LoadAttr _Py_Specialize_LoadGlobal
    _Py_Specialize_LoadSuperAttr _Py_Specialize_Resume _Py_Specialize_Send _Py_Specialize_StoreAttr
    _Py_Specialize_StoreSubscr _Py_Specialize_ToBool _Py_Specialize_UnpackSequence
    _Py_VectorCallInstrumentation_StackRefSteal _Py_VectorCall_StackRefSteal _Py_call_instrumentation
    _Py_call_instrumentation_2args _Py_call_instrumentation_arg _Py_call_instrumentation_exc2
    _Py_call_instrumentation_instruction _Py_call_instrumentation_jump _Py_call_instrumentation_line
    _Py_convert_optional_to_non_negative_ssize_t _Py_dict_lookup _Py_strerror
    """,
}
