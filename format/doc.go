// Package format reads and writes perf.data, the recording format of Linux
// perf.
//
// A [Reader] yields raw [Record] values in file order. The recording's [Layout]
// decodes them: samples into a reusable [Sample], everything else into a
// [Body]. A [Writer] takes records that a Layout, or the kernel, has encoded.
//
// Reading covers file, pipe and directory recordings, both compressed record
// types and both byte orders. Nothing that a file declares is trusted: damage
// gives an [*Error] after every whole record before it has been delivered.
//
// The package makes no Linux system calls and builds on any OS.
package format
