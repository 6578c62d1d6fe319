"""The built-in sandbox: the operating system limits which files a program can read and write."""
