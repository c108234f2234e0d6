// Runs the binding cases on mul.onnx, Y = X * W, and prints which library it found.
using System.Runtime.InteropServices;
using static Api;

unsafe class Program
{
    const int Float = 1;
    const int Bytes = 6 * sizeof(float);
    static readonly float[] Six = [1, 2, 3, 4, 5, 6];
    static readonly float[] Squares = [1, 4, 9, 16, 25, 36];
    static readonly nint X = Text("X");
    static readonly nint Y = Text("Y");
    static readonly nint Cpu = Get(Slot.CreateCpuMemoryInfo, 1, 0);
    static readonly nint DefaultAllocator = Get(Slot.GetAllocatorWithDefaultOptions);
    static nint session;
    static nint binding;

    static void Main()
    {
        nint env = Get(Slot.CreateEnv, 4, Text("CSharpOnnxRuntime"));
        Call(Slot.DisableTelemetryEvents, env);
        Call(Slot.SetLanguageProjection, env, 2);
        nint options = Get(Slot.CreateSessionOptions);
        Call(Slot.SetSessionLogId, options, Text("mine"));
        byte[] model = File.ReadAllBytes("mul.onnx");
        fixed (byte* bytes = model)
        {
            session = Get(Slot.CreateSessionFromArray, env, (nint)bytes, model.Length, options);
        }
        Get(Slot.SessionGetProfilingStartTimeNs, session);

        foreach (Action test in (Action[])[CallersMemory, AllocatorsMemory, FedBack, Errors])
        {
            binding = Get(Slot.CreateIoBinding, session);
            fixed (float* six = Six)
            {
                Bind(Slot.BindInput, X, six);
                test();
            }
            Invoke(Slot.ReleaseIoBinding, binding);
            Console.WriteLine($"{test.Method.Name} passed");
        }
        Invoke(Slot.ReleaseSession, session);
        Invoke(Slot.ReleaseEnv, env);
        Console.WriteLine(Marshal.PtrToStringUTF8(Invoke(Slot.GetBuildInfoString)));
    }

    static void CallersMemory()
    {
        var result = new float[6];
        fixed (float* first = result)
        {
            Bind(Slot.BindOutput, Y, first);
            Call(Slot.SynchronizeBoundInputs, binding);
            Run();
            Call(Slot.SynchronizeBoundOutputs, binding);
        }
        Expect(Squares, result);
        nint names, lengths, count;
        Call(Slot.GetBoundOutputNames, binding, DefaultAllocator, (nint)(&names), (nint)(&lengths), (nint)(&count));
        Expect(["Y", "1"], [Marshal.PtrToStringUTF8(names, *(int*)lengths), $"{count}"]);
        Call(Slot.AllocatorFree, DefaultAllocator, names);
        Call(Slot.AllocatorFree, DefaultAllocator, lengths);
    }

    static void AllocatorsMemory()
    {
        nint allocator = Get(Slot.CreateAllocator, session, Cpu);
        var block = (float*)Get(Slot.AllocatorAlloc, allocator, Bytes);
        Bind(Slot.BindOutput, Y, block);
        Run();
        Expect(Squares, new Span<float>(block, 6).ToArray());
        Invoke(Slot.ClearBoundOutputs, binding);
        Call(Slot.AllocatorFree, allocator, (nint)block);
        Invoke(Slot.ReleaseAllocator, allocator);
    }

    static void FedBack()
    {
        Call(Slot.BindOutputToDevice, binding, Y, Cpu);
        for (int power = 2; power < 5; power++)
        {
            Run();
            nint* values;
            Get(Slot.GetBoundOutputValues, binding, DefaultAllocator, (nint)(&values));
            var result = new Span<float>((float*)Get(Slot.GetTensorMutableData, values[0]), 6);
            Expect(Six.Select(x => MathF.Pow(x, power)).ToArray(), result.ToArray());
            Call(Slot.BindInput, binding, X, values[0]);
            Invoke(Slot.ReleaseValue, values[0]);
            Call(Slot.AllocatorFree, DefaultAllocator, (nint)values);
        }
    }

    static void Errors()
    {
        ExpectFailure(2, "At least one output should be requested.");
        Call(Slot.BindOutputToDevice, binding, Y, Cpu);
        Invoke(Slot.ClearBoundInputs, binding);
        ExpectFailure(6, "Missing Input: X");
    }

    /// <summary>Releases the handle straight after binding it.</summary>
    static void Bind(Slot slot, nint name, float* elements)
    {
        long* shape = stackalloc long[] { 3, 2 };
        nint value = Get(Slot.CreateTensorWithDataAsOrtValue, Cpu, (nint)elements, Bytes, (nint)shape, 2, Float);
        Call(slot, binding, name, value);
        Invoke(Slot.ReleaseValue, value);
    }

    static void Run() => Call(Slot.RunWithBinding, session, 0, binding);

    static void Expect<T>(T[] expected, T[] found)
    {
        if (!expected.SequenceEqual(found))
        {
            throw new Exception($"expected {string.Join(' ', expected)}, found {string.Join(' ', found)}");
        }
    }

    static void ExpectFailure(int code, string words)
    {
        try
        {
            Run();
        }
        catch (OrtException error) when (error.Code == code && error.Message.Contains(words))
        {
            return;
        }
        throw new Exception($"expected the run to fail with '{words}'");
    }
}
