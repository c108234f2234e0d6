using System.Runtime.InteropServices;

/// <summary>
/// The function table, reached as Microsoft's managed package reaches it: it asks for version 14,
/// copies all the slots of its own newer release, makes a delegate of each, and copies the compile
/// API too. A null anywhere throws.
/// </summary>
static unsafe class Api
{
    const int Slots = 390;
    const int CompileSlots = 14;

    /// <summary>Unused arguments do no harm, so one shape serves every slot here.</summary>
    delegate nint Function(nint a, nint b, nint c, nint d, nint e, nint f, nint g);

    [DllImport("onnxruntime")]
    static extern nint* OrtGetApiBase();

    static readonly Function[] Table;

    static Api()
    {
        var getApi = (delegate* unmanaged<uint, nint>)OrtGetApiBase()[0];
        Table = Copy(getApi(14), Slots);
        Copy(Invoke(Slot.GetCompileApi), CompileSlots);
    }

    static Function[] Copy(nint table, int count)
    {
        var slots = new nint[count];
        Marshal.Copy(table, slots, 0, count);
        return slots.Select(Marshal.GetDelegateForFunctionPointer<Function>).ToArray();
    }

    public static nint Invoke(Slot slot, params nint[] arguments)
    {
        Array.Resize(ref arguments, 7);
        var a = arguments;
        return Table[(int)slot](a[0], a[1], a[2], a[3], a[4], a[5], a[6]);
    }

    /// <summary>Throws if the slot gives a status.</summary>
    public static void Call(Slot slot, params nint[] arguments)
    {
        nint status = Invoke(slot, arguments);
        if (status == 0)
        {
            return;
        }
        int code = (int)Invoke(Slot.GetErrorCode, status);
        string message = Marshal.PtrToStringUTF8(Invoke(Slot.GetErrorMessage, status));
        Invoke(Slot.ReleaseStatus, status);
        throw new OrtException(code, message);
    }

    /// <summary>Calls a slot whose last parameter takes its answer.</summary>
    public static nint Get(Slot slot, params nint[] arguments)
    {
        nint answer = 0;
        Call(slot, [.. arguments, (nint)(&answer)]);
        return answer;
    }

    /// <summary>It lasts as long as the program.</summary>
    public static nint Text(string text) => Marshal.StringToCoTaskMemUTF8(text);
}

class OrtException(int code, string message) : Exception(message)
{
    public int Code => code;
}

enum Slot
{
    GetErrorCode = 1,
    GetErrorMessage = 2,
    CreateEnv = 3,
    DisableTelemetryEvents = 6,
    CreateSessionFromArray = 8,
    CreateSessionOptions = 10,
    SetSessionLogId = 20,
    CreateTensorWithDataAsOrtValue = 49,
    GetTensorMutableData = 51,
    CreateCpuMemoryInfo = 69,
    AllocatorAlloc = 75,
    AllocatorFree = 76,
    GetAllocatorWithDefaultOptions = 78,
    ReleaseEnv = 92,
    ReleaseStatus = 93,
    ReleaseSession = 95,
    ReleaseValue = 96,
    CreateAllocator = 131,
    ReleaseAllocator = 132,
    RunWithBinding = 133,
    CreateIoBinding = 134,
    ReleaseIoBinding = 135,
    BindInput = 136,
    BindOutput = 137,
    BindOutputToDevice = 138,
    GetBoundOutputNames = 139,
    GetBoundOutputValues = 140,
    ClearBoundInputs = 141,
    ClearBoundOutputs = 142,
    SetLanguageProjection = 145,
    SessionGetProfilingStartTimeNs = 146,
    SynchronizeBoundInputs = 202,
    SynchronizeBoundOutputs = 203,
    GetBuildInfoString = 254,
    GetCompileApi = 294,
}
