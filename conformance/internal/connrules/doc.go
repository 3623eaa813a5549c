// Package connrules tests package transport through its public API, on real
// sockets, rule by rule and against a model of a connection.
package connrules
