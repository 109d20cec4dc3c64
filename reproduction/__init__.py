"""The experiments of Jiang and Kocaoglu (2024), rerun through the public API of ivbits."""
