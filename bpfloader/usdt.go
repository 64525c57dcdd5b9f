package bpfloader

import (
	"encoding/binary"
	"slices"

	"github.com/cilium/ebpf/btf"

	"gperf/probe"
)

// markerMap is where libbpf's bpf_usdt_arg() looks up how to read a marker's
// arguments, by the number that bpf_get_attach_cookie() gives.
const markerMap = "__bpf_usdt_specs"

// encodeMarker describes a site's arguments in the layout that the object's
// BTF gives, since that differs between versions of libbpf.
func encodeMarker(layout btf.Type, site probe.Site) []byte {
	const constant, register, memory, unknown = 0, 1, 2, 0xff
	size, _ := btf.Sizeof(layout)
	encoded := make([]byte, size)
	list, _ := findMember(layout, "args")
	array, found := btf.As[*btf.Array](list.Type)
	if !found {
		return encoded
	}
	fetches := site.Fetches[:min(len(site.Fetches), int(array.Nelems))]
	putMember(encoded, layout, "arg_cnt", uint64(len(fetches)))
	stride, _ := btf.Sizeof(array.Type)
	for i, fetch := range fetches {
		kind, value := constant, fetch.Constant
		switch {
		case fetch.Missing:
			kind = unknown
		case len(fetch.Derefs) > 0:
			kind, value = memory, fetch.Derefs[0]
		case fetch.Register != "":
			kind = register
		}
		entry := encoded[min(int(list.Offset.Bytes())+i*stride, size):]
		putMember(entry, array.Type, "val_off", uint64(value))
		putMember(entry, array.Type, "arg_type", uint64(kind))
		putMember(entry, array.Type, "reg_off", uint64(probe.RegisterOffset(fetch.Register)))
		putMember(entry, array.Type, "arg_bitshift", uint64(64-8*fetch.Size))
		if fetch.Format == probe.Signed {
			putMember(entry, array.Type, "arg_signed", 1)
		}
	}
	return encoded
}

func findMember(typ btf.Type, name string) (btf.Member, bool) {
	if composite, found := btf.As[*btf.Struct](typ); found {
		if i := slices.IndexFunc(composite.Members, func(m btf.Member) bool { return m.Name == name }); i >= 0 {
			return composite.Members[i], true
		}
	}
	return btf.Member{}, false
}

// putMember stores a member that starts at a byte, if the struct has it.
func putMember(encoded []byte, typ btf.Type, name string, value uint64) {
	member, found := findMember(typ, name)
	if !found || int(member.Offset.Bytes()) > len(encoded) {
		return
	}
	size, _ := btf.Sizeof(member.Type)
	if member.BitfieldSize != 0 {
		size = int(member.BitfieldSize.Bytes())
	}
	copy(encoded[member.Offset.Bytes():], binary.LittleEndian.AppendUint64(nil, value)[:min(size, 8)])
}
