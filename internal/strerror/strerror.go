// Package strerror turns errnos and error codes into messages with remedies.
package strerror

import "reflect"

// Message says what went wrong and, where that is known, what to do about it.
type Message struct{ Cause, Remedy string }

// Table holds the messages of one stage of work, by errno or code.
type Table map[error]Message

// Explain returns "cause: detail; remedy" for the first error in err's tree
// that the table knows. For any other, the cause is err's own text.
func (t Table) Explain(err error, detail string) string {
	message, known := t.find(err)
	if !known {
		message.Cause = err.Error()
	}
	text := message.Cause
	if detail != "" {
		text += ": " + detail
	}
	if message.Remedy != "" {
		text += "; " + message.Remedy
	}
	return text
}

func (t Table) find(err error) (Message, bool) {
	if err != nil && reflect.ValueOf(err).Comparable() {
		if message, known := t[err]; known {
			return message, true
		}
	}
	if wrapper, found := err.(interface{ Unwrap() error }); found {
		return t.find(wrapper.Unwrap())
	}
	if joined, found := err.(interface{ Unwrap() []error }); found {
		for _, cause := range joined.Unwrap() {
			if message, known := t.find(cause); known {
				return message, true
			}
		}
	}
	return Message{}, false
}
