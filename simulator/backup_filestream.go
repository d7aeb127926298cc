package simulator

import "github.com/maintd/maintd/simulator/catalog"

// containerID is the file id of a FILESTREAM container.
const containerID = 65537

// listedFiles adds a database's container to its files. Only the two catalog views of files show it.
func (s *Server) listedFiles(db *database) []databaseFile {
	files := s.files(db)
	if db.FilestreamMB > 0 {
		files = append(files, databaseFile{server: s, db: db, id: containerID})
	}
	return files
}

// withContainers gives a container its type and its size, which sys.master_files shows as zero.
func withContainers(columns catalog.Columns[databaseFile], sized bool) catalog.Columns[databaseFile] {
	for name, read := range map[string]func(databaseFile) any{
		"type": catalog.Const[databaseFile](2),
		"size": func(f databaseFile) any { return int64(count(sized)) * f.db.FilestreamMB * pagesPerMB },
	} {
		ofFile := columns[name]
		columns[name] = func(f databaseFile) any {
			if f.id == containerID {
				return read(f)
			}
			return ofFile(f)
		}
	}
	return columns
}
