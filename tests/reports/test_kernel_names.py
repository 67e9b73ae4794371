import pytest

from pyroctx.reports.render.kernel_names import short

THRUST = "thrust::THRUST_300001_SM_900_NS::"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Memcpy HtoD", "Memcpy HtoD"),
        ("triton_poi_fused_add_0", "triton_poi_fused_add_0"),
        ("(overflow)", "(overflow)"),
        (
            "_ZN17cutlass__5x_cudnn6KernelINS_4conv6kernel23ImplicitGemmConvolutionINS1_11thread",
            "ImplicitGemmConvolution in Kernel",
        ),
        ("_Z5saxpyI6VectorEvT_", "saxpy"),
        ("_Zoom", "_Zoom"),
        ("void at::native::(anonymous namespace)::fill<4>(int)", "fill<4>"),
        ("at::cuda::(anonymous namespace)::spin_kernel(long)", "spin_kernel"),
        (
            "void at::native::vectorized_elementwise_kernel<4, at::native::FillFunctor<float>,"
            " std::array<char*, 1ul> >(int, at::native::FillFunctor<float>, std::array<char*, 1>)",
            "FillFunctor<float> in vectorized_elementwise_kernel",
        ),
        (
            "void at::native::elementwise_kernel<128, 2, at::native::gpu_kernel_impl_nocast<"
            "at::native::direct_copy_kernel_cuda(at::TensorIteratorBase&)::{lambda()#3}::operator()"
            "() const::{lambda(float)#1}>(at::TensorIteratorBase&)::{lambda(int)#1}>(int)",
            "direct_copy_kernel_cuda in elementwise_kernel",
        ),
        (
            "void cub::CUB_300102_SM_900::detail::reduce::DeviceReduceKernel<cub::policy_hub<"
            "double, unsigned int, cuda::std::__4::plus<void> >::Policy1000, double*, unsigned int,"
            " cuda::std::__4::identity>(double*, double*, unsigned int)",
            "DeviceReduceKernel<plus, double>",
        ),
        (
            f"void {THRUST}cuda_cub::core::_kernel_agent<{THRUST}ParallelForAgent<"
            f"{THRUST}for_each_f<{THRUST}device_ptr<float>, {THRUST}wrapped_function<Saxpy, void>"
            " >, long> >(long)",
            "Saxpy<float> in _kernel_agent",
        ),
        (
            "void rocprim::detail::lookback_scan_kernel<false, rocprim::detail::wrapped_scan_config"
            "<rocprim::default_config, float>, float*, float*, rocprim::plus<float>,"
            " rocprim::detail::lookback_scan_state<float, false, true> >(float*, unsigned long)",
            "lookback_scan_kernel<plus, float>",
        ),
    ],
)
def test_a_kernel_is_named_by_what_it_does(name, expected):
    assert short(name) == expected


@pytest.mark.parametrize(
    "name", ["(" * 10**5 + ")", "a<" * 10**5 + ")", "a" * 10**5 + "()", ")"], ids=len
)
def test_any_text_gives_a_name(name):
    assert 0 < len(short(name)) <= len(name)
